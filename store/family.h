/* store/family.h: a token's ancestors and descendants. token is a row, and the caller owns *out
 * (NULL on failure). */
#pragma once
#include "store/rows.h"

/* The id of its family's first token, which may be its own. */
const char *store_token_root(const json_t *token);

/* An array of rows, its parent first. */
MUST_USE bool store_token_ancestors(struct store_txn *txn, const json_t *token, json_t **out,
                                    struct err *err);

/* An array of rows in any state, each after its parent. Damaged ones are left out. */
MUST_USE bool store_token_descendants(struct store_txn *txn, const json_t *token, json_t **out,
                                      struct err *err);

/* Damaged ones count too. */
MUST_USE bool store_token_has_descendants(struct store_txn *txn, const json_t *token, bool *out,
                                          struct err *err);

struct family_size {
    int64_t count;
    int64_t length; /* of their documents, in characters */
};

/* Of the tokens that descend from its root, in any state. */
MUST_USE bool store_family_size(struct store_txn *txn, const json_t *token, struct family_size *out,
                                struct err *err);

/* Fails with ERR_TOKEN_EXPIRED or ERR_TOKEN_REVOKED unless it and all its ancestors are active. */
MUST_USE bool store_token_check_live(struct store_txn *txn, const json_t *token, int64_t now_ms,
                                     struct err *err);
