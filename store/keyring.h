/* store/keyring.h: the store's keys at rest, wrapped by the unlock key.
 * The table has one row, and more only while a rotation is unfinished. */
#pragma once
#include "store/keys.h"
#include "store/store.h"

/* The key that an unlock key or passphrase comes to, and how it was derived. */
struct wrapper {
    uint8_t key[KEY_SIZE];
    bool from_passphrase;
    uint8_t salt[crypto_pwhash_SALTBYTES];
    int64_t passes, memory;
    uint8_t fingerprint[crypto_generichash_BYTES]; /* of what it was derived from */
};

/* Zeroed, in guarded memory. NULL without any. */
MUST_USE struct wrapper *wrapper_new(void);

/* For a new unlock key. Caller owns *out. */
MUST_USE bool wrapper_make(const struct unlock *unlock, struct wrapper **out, struct err *err);
void wrapper_free(struct wrapper **wrapper);

bool wrapper_is_of(const struct wrapper *wrapper, const struct unlock *unlock);

/* Tells one keyring from another: it is the hash of KEYRING_STAMPED, which each change replaces. */
struct keyring_stamp {
    uint8_t hash[crypto_generichash_BYTES];
};

#define KEYRING_STAMPED "SELECT wrapped FROM keyring ORDER BY id LIMIT 1"

struct keyring_stamp keyring_stamp_of(struct slice wrapped);
bool keyring_stamp_equal(const struct keyring_stamp *a, const struct keyring_stamp *b);

struct unlocked {
    struct keyring_stamp stamp;
    struct keys *keys;
    struct wrapper *wrapper;
    bool is_oldest; /* of the table's rows */
};

/* Opens the keyring with unlock, or if that is NULL with known, which may be NULL too.
 * Call unlocked_free whatever the result. */
MUST_USE bool keyring_unlock(struct db *db, const struct unlock *unlock,
                             const struct wrapper *known, struct unlocked *out, struct err *err);
void unlocked_free(struct unlocked *unlocked);

MUST_USE bool keyring_add(struct db *db, const struct wrapper *wrapper, const struct keys *keys,
                          struct err *err);
/* Leaves that row alone in the table. */
MUST_USE bool keyring_replace(struct db *db, const struct wrapper *wrapper, const struct keys *keys,
                              struct err *err);
MUST_USE bool keyring_is_rotating(struct db *db, bool *out, struct err *err);
/* Fails with ERR_CONFLICT if it is. */
MUST_USE bool keyring_check_settled(struct db *db, struct err *err);
