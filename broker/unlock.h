/* broker/unlock.h: getting the unlock key from where the configuration says, and changing it. */
#pragma once
#include <limits.h>
#include <pthread.h>

#include "common/config.h"
#include "store/store.h"

struct keeper {
    pthread_mutex_t mutex; /* held through a rotation or a restore */
    const struct paths *paths;
};

#define KEEPER_INIT ((struct keeper){ .mutex = PTHREAD_MUTEX_INITIALIZER })

/* Opens the store, first making it if there is none. passphrase_fd may be -1.
 * Call before starting threads, as it may prompt. Borrows paths for good. Caller owns *out. */
MUST_USE bool unlock_store(struct keeper *keeper, const struct paths *paths,
                           const struct config *config, int passphrase_fd,
                           const struct store_actor *actor, struct store **out, struct err *err);

/* Appends the key of a store that exists. It may prompt, as above. */
MUST_USE bool unlock_read_key(const struct paths *paths, const struct config *config,
                              int passphrase_fd, struct buf *out, struct err *err);

/* Appends the key in a file that only its owner can read. */
MUST_USE bool unlock_read_file(const char *path, struct buf *out, struct err *err);

struct rotation {
    enum unlock_method method;
    bool key_changed;
    char file[PATH_MAX];          /* that now holds the key or passphrase; may be empty */
    char previous_file[PATH_MAX]; /* a copy of what that file held before; may be empty */
};

/* Locks the store with a new key, of the kind that the configuration file names now.
 * passphrase is NULL unless that is a passphrase. A shared store takes the key that is in place,
 * since other brokers need it first. */
MUST_USE bool unlock_rotate(struct keeper *keeper, const struct paths *paths, struct store *store,
                            const char *passphrase, const struct store_actor *actor,
                            struct rotation *out, struct err *err);
