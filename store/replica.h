/* store/replica.h: a private copy of a store's file, which can be upgraded, and which nobody else
 * can change once it has been checked. */
#pragma once
#include "store/keyring.h"
#include "store/staging.h"

/* Zeroed, it is closed. */
struct replica {
    struct staging file;
    struct store *store;
    struct store_txn *txn; /* for the caller to begin */
};

/* Copies path to a temporary name that starts with beside. unlock and known are as for
 * keyring_unlock. Call replica_close whatever the result. */
MUST_USE bool replica_open(const char *path, const char *beside, const struct unlock *unlock,
                           const struct wrapper *known, struct replica *out, struct err *err);

/* Removes the copy. */
void replica_close(struct replica *replica);
