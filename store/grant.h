/* store/grant.h: from a presented string to what it may do, and news of what changed since.
 * Only keyed hashes of the strings are stored. */
#pragma once
#include "store/rows.h"

/* An injector that misses one cuts every stream, and one call may revoke this many tokens. */
#define STORE_CHANGES_KEPT 250000

/* Adds a token's own string (secret_id and part are NULL), or one of its placeholders. */
MUST_USE bool store_token_add_string(struct store_txn *txn, const char *token_id,
                                     struct slice string, const char *secret_id, const char *part,
                                     struct err *err);

/* Whether string belongs to a token, in whatever state. */
MUST_USE bool store_token_string_exists(struct store_txn *txn, struct slice string, bool *out,
                                        struct err *err);

/* The row, in whatever state, of the token whose own string that is. A placeholder gets
 * ERR_TOKEN_INVALID. Caller owns *out. */
MUST_USE bool store_token_by_string(struct store_txn *txn, struct slice string, json_t **out,
                                    struct err *err);

/* The same for a placeholder too. */
MUST_USE bool store_token_by_credential(struct store_txn *txn, struct slice string, json_t **out,
                                        struct err *err);

/* Replaces an identity's key. */
MUST_USE bool store_identity_set_key(struct store_txn *txn, const char *identity_id,
                                     struct slice key, struct err *err);

/* The identity with that key, or ERR_NOT_FOUND. Whether it is disabled or expired is the
 * caller's to check. *out is as from store_peek. */
MUST_USE bool store_identity_by_key(struct store_txn *txn, struct slice key, json_t **out,
                                    struct err *err);

/* The whole answer to /link/v1/resolve (docs/link.md), stored values included, but not the
 * master values of a minted secret, which has no `values`.
 * Fails with ERR_TOKEN_INVALID; with ERR_TOKEN_EXPIRED or ERR_TOKEN_REVOKED, and then *out is
 * {"token_id", "root_id", "subject"}; or with ERR_STORE_DAMAGED if a row that it needs was edited.
 * Caller owns *out whatever the result. Its scopes and definitions are as from store_peek. */
MUST_USE bool store_grant(struct store_txn *txn, struct slice string, int64_t now_ms, json_t **out,
                          struct err *err);

/* The revocation counter as this transaction sees it, its own changes included. It rises when a
 * secret is added, and when a secret, scope or token is changed, removed or revoked. */
int64_t store_counter(const struct store_txn *txn);

struct store_changes {
    json_t *changes;      /* [{"id", "ended"}], which the caller owns; empty on a reset */
    bool reset;           /* they cannot be listed */
    bool secrets_changed; /* or canaries; true on a reset too */
};

/* What changed after the counter was `applied`. A negative one gives a reset. */
MUST_USE bool store_changes_since(struct store_txn *txn, int64_t applied, struct store_changes *out,
                                  struct err *err);
