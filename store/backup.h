/* store/backup.h: copying a store while it serves, and going back to such a copy. */
#pragma once
#include <limits.h>

#include "store/store.h"

/* Writes one file (0600) that opens with the present unlock key, and records store.backed_up.
 * Nothing appears at path until it is whole. ERR_CONFLICT if something is there. */
MUST_USE bool store_backup(struct store *store, const char *path, const struct store_actor *actor,
                           struct err *err);

struct store_restored {
    char safety_copy[PATH_MAX]; /* a backup of what was replaced, beside the store or its home */
    int64_t tokens_revoked;
    int64_t abandoned_seq; /* the last event of the log that was replaced */
    int64_t counter;       /* wait until injectors have applied it; they get a reset */
};

/* Checks all of the backup, then replaces the store's contents in one transaction, revokes
 * every token and records store.restored. The present unlock key stays the store's.
 * unlock is the backup's own key, or NULL if that is the present one.
 * The backup may be of another store, so read "ca" again afterwards. */
MUST_USE bool store_restore(struct store *store, const char *path, const struct unlock *unlock,
                            const struct store_actor *actor, struct store_restored *out,
                            struct err *err);
