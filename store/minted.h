/* store/minted.h: what the broker keeps of minting: a sealed record for each secret and narrowing,
 * the master values that it mints from, and the claim that lets one broker at a time do so. */
#pragma once
#include "store/rows.h"

/* *out is {NARROWING: RECORD}, and the caller owns it. An edited record is left out, since minting
 * again replaces it. */
MUST_USE bool store_minted_list(struct store_txn *txn, const char *secret_id, json_t **out,
                                struct err *err);

/* With record NULL, removes it. */
MUST_USE bool store_minted_put(struct store_txn *txn, const char *secret_id, const char *narrowing,
                               const json_t *record, struct err *err);

/* Has injectors drop the grants that hold the secret. */
MUST_USE bool store_minted_announce(struct store_txn *txn, const char *secret_id, struct err *err);

/* For minting alone: these must never leave the broker. Caller owns *out, {NAME: STRING}. */
MUST_USE bool store_master_get(struct store_txn *txn, const char *secret_id, json_t **out,
                               struct err *err);

/* Replaces them all, and keeps the secret's version. */
MUST_USE bool store_master_put(struct store_txn *txn, const char *secret_id, const json_t *master,
                               struct err *err);

/* Claims need no audit event. ERR_CONFLICT while another holder's has not run out. */
MUST_USE bool store_mint_claim(struct store_txn *txn, const char *secret_id, const char *holder,
                               int64_t now_ms, int64_t until_ms, struct err *err);

/* These two do nothing unless holder still has the claim. */
MUST_USE bool store_mint_renew(struct store_txn *txn, const char *secret_id, const char *holder,
                               int64_t until_ms, struct err *err);
MUST_USE bool store_mint_release(struct store_txn *txn, const char *secret_id, const char *holder,
                                 struct err *err);

/* For a broker that has the store to itself, as it starts. */
MUST_USE bool store_mint_release_all(struct store_txn *txn, struct err *err);
