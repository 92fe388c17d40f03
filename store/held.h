/* store/held.h: the tokens that were held at a past moment. */
#pragma once
#include "store/rows.h"

/* Zeroed, it stands before the first token. */
struct held_cursor {
    int64_t created_at_ms;
    char id[ID_SIZE];
};

/* The next page of ids of tokens that were issued before at_ms and ended after it, oldest first.
 * It is empty after the last. The rows are not checked. Caller owns *out, whatever the result. */
MUST_USE bool store_tokens_held(struct store_txn *txn, int64_t at_ms, struct held_cursor *cursor,
                                json_t **out, struct err *err);
