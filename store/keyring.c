#include "store/keyring.h"

#include "common/encoding.h"
#include "common/locked.h"

#define KEY_MIN_LEN 32
#define PASSPHRASE_MIN_LEN 8
#define WRAPPED_MAX_SIZE KIB
#define BINDING S("locum keyring")

/* A damaged row must not be able to ask for hours of work. */
#define MAX_PASSES 16
#define MAX_MEMORY INT64_C(1073741824)

enum {
    METHOD,
    SALT,
    PASSES,
    MEMORY,
    WRAPPED
};

void store_generate_key(struct buf *out)
{
    uint8_t key[KEY_SIZE];

    randombytes_buf(key, sizeof(key));
    hex_encode(slice_make(key, sizeof(key)), out);
    buf_add_byte(out, '\n');
    sodium_memzero(key, sizeof(key));
}

/* A key is random already, so it needs neither salt nor stretching. */
static bool derive_from_key(const struct unlock *unlock, struct wrapper *wrapper, struct err *err)
{
    static const char purpose[] = "locum unlock key";
    struct slice key = slice_trim_lines(unlock->secret);

    if (key.len < KEY_MIN_LEN) {
        err_set(err, &ERR_STORE_KEY, "%s has %zu bytes, and a key needs at least %d",
                unlock->method == UNLOCK_COMMAND ? "the output of key_command" : "the key file",
                key.len, KEY_MIN_LEN);
        return fail_hint(err,
                         "Give the store's whole key. Make a new one with `openssl rand -hex 32`.");
    }
    crypto_generichash(wrapper->key, KEY_SIZE, key.ptr, key.len, (const uint8_t *)purpose,
                       sizeof(purpose) - 1);
    return true;
}

static void take_fingerprint(const struct unlock *unlock, uint8_t out[crypto_generichash_BYTES])
{
    struct slice secret =
        unlock->method == UNLOCK_PASSPHRASE ? unlock->secret : slice_trim_lines(unlock->secret);

    crypto_generichash(out, crypto_generichash_BYTES, secret.ptr, secret.len, NULL, 0);
}

bool wrapper_is_of(const struct wrapper *wrapper, const struct unlock *unlock)
{
    uint8_t fingerprint[sizeof(wrapper->fingerprint)];

    take_fingerprint(unlock, fingerprint);
    bool is_same = sodium_memcmp(fingerprint, wrapper->fingerprint, sizeof(fingerprint)) == 0;
    sodium_memzero(fingerprint, sizeof(fingerprint));
    return is_same;
}

static bool derive(const struct unlock *unlock, struct wrapper *wrapper, struct err *err)
{
    take_fingerprint(unlock, wrapper->fingerprint);
    if (!wrapper->from_passphrase)
        return derive_from_key(unlock, wrapper, err);

    const char *passphrase = unlock->secret.ptr ? (const char *)unlock->secret.ptr : "";
    if (crypto_pwhash(wrapper->key, KEY_SIZE, passphrase, unlock->secret.len, wrapper->salt,
                      (unsigned long long)wrapper->passes, (size_t)wrapper->memory,
                      crypto_pwhash_ALG_ARGON2ID13) != 0)
        return fail(err, &ERR_INTERNAL,
                    "out of memory: deriving a key from the passphrase takes %zu MiB",
                    (size_t)wrapper->memory / MIB);
    return true;
}

struct wrapper *wrapper_new(void)
{
    struct wrapper *wrapper = locked_take_guarded(sizeof(*wrapper));

    if (wrapper)
        memset(wrapper, 0, sizeof(*wrapper));
    return wrapper;
}

void wrapper_free(struct wrapper **wrapper)
{
    sodium_free(*wrapper);
    *wrapper = NULL;
}

bool wrapper_make(const struct unlock *unlock, struct wrapper **out, struct err *err)
{
    OWNED(wrapper_free) struct wrapper *wrapper = wrapper_new();

    *out = NULL;
    if (!wrapper)
        return fail_memory(err);
    if (unlock->method == UNLOCK_PASSPHRASE) {
        if (unlock->secret.len < PASSPHRASE_MIN_LEN) {
            err_set(err, &ERR_STORE_KEY, "the passphrase is shorter than %d characters",
                    PASSPHRASE_MIN_LEN);
            return fail_hint(err, "Choose a longer one, such as five random words.");
        }
        wrapper->from_passphrase = true;
        wrapper->passes = crypto_pwhash_argon2id_OPSLIMIT_MODERATE;
        wrapper->memory = crypto_pwhash_argon2id_MEMLIMIT_MODERATE;
        randombytes_buf(wrapper->salt, sizeof(wrapper->salt));
    }
    if (!derive(unlock, wrapper, err))
        return false;
    *out = wrapper;
    wrapper = NULL;
    return true;
}

static bool fail_damaged(struct err *err)
{
    err_set(err, &ERR_STORE_DAMAGED, "the store's keyring was edited or removed outside Locum");
    return fail_hint(err, "Move the file aside and put a backup in its place.");
}

static bool fail_locked(const struct unlock *unlock, bool wants_passphrase, struct err *err)
{
    const char *wanted = wants_passphrase ? "passphrase" : "key";

    if (!unlock)
        err_set(err, &ERR_STORE_KEY, "the store exists, but its %s is missing", wanted);
    else if ((unlock->method == UNLOCK_PASSPHRASE) != wants_passphrase)
        err_set(err, &ERR_STORE_KEY, "the store is locked with a %s, not a %s", wanted,
                wants_passphrase ? "key" : "passphrase");
    else
        err_set(err, &ERR_STORE_KEY, "wrong %s: it does not unlock the store", wanted);
    if (wants_passphrase)
        return fail_hint(err, "Set store.passphrase to true in config.json, and give the "
                              "passphrase that was set last. The store has not been changed.");
    return fail_hint(err,
                     "Put the store's own key file back, or point store.key_file or "
                     "store.key_command in config.json at it. The store has not been changed.");
}

static bool read_wrapper(const struct db_rows *row, struct wrapper *out)
{
    out->from_passphrase = slice_is(db_bytes(row, METHOD), "passphrase");
    out->passes = db_int(row, PASSES);
    out->memory = db_int(row, MEMORY);
    if (!db_copy_bytes(row, SALT, out->salt, sizeof(out->salt)))
        return false;
    if (!out->from_passphrase)
        return slice_is(db_bytes(row, METHOD), "key");
    return out->passes >= 1 && out->passes <= MAX_PASSES &&
           out->memory >= crypto_pwhash_argon2id_MEMLIMIT_MIN && out->memory <= MAX_MEMORY;
}

static bool unwrap(struct slice wrapped, const struct wrapper *wrapper, struct buf *plain,
                   struct keys *keys)
{
    buf_clear(plain);
    if (!unseal(wrapper->key, BINDING, wrapped, plain) || plain->len != sizeof(*keys))
        return false;
    memcpy(keys, plain->ptr, sizeof(*keys));
    return true;
}

struct keyring_stamp keyring_stamp_of(struct slice wrapped)
{
    struct keyring_stamp stamp;

    crypto_generichash(stamp.hash, sizeof(stamp.hash), wrapped.ptr, wrapped.len, NULL, 0);
    return stamp;
}

bool keyring_stamp_equal(const struct keyring_stamp *a, const struct keyring_stamp *b)
{
    return memcmp(a->hash, b->hash, sizeof(a->hash)) == 0;
}

bool keyring_unlock(struct db *db, const struct unlock *unlock, const struct wrapper *known,
                    struct unlocked *out, struct err *err)
{
    OWNED(buf_free) struct buf plain = BUF(WRAPPED_MAX_SIZE);
    size_t tried = 0;

    *out = (struct unlocked){ .keys = keys_new(), .wrapper = wrapper_new() };
    /* The room comes first, or the lack of it would pass for a wrong key. */
    if (!out->keys || !out->wrapper || !buf_reserve(&plain, sizeof(*out->keys)))
        return fail_memory(err);

    OWNED(db_rows_close)
    struct db_rows rows = db_query(
        db, "SELECT method, salt, passes, memory, wrapped FROM keyring ORDER BY id", DB_NO_ARGS);
    while (db_next(&rows)) {
        out->is_oldest = tried++ == 0;
        if (out->is_oldest)
            out->stamp = keyring_stamp_of(db_bytes(&rows, WRAPPED));
        if (!read_wrapper(&rows, out->wrapper))
            return fail_damaged(err);
        if (unlock && (unlock->method == UNLOCK_PASSPHRASE) == out->wrapper->from_passphrase) {
            if (!derive(unlock, out->wrapper, err))
                return false;
        } else if (!unlock && known) {
            memcpy(out->wrapper->key, known->key, KEY_SIZE);
        } else {
            continue;
        }
        if (unwrap(db_bytes(&rows, WRAPPED), out->wrapper, &plain, out->keys))
            return true;
    }
    if (!db_rows_ok(&rows, err))
        return false;
    return tried ? fail_locked(unlock, out->wrapper->from_passphrase, err) : fail_damaged(err);
}

void unlocked_free(struct unlocked *unlocked)
{
    keys_free(&unlocked->keys);
    wrapper_free(&unlocked->wrapper);
}

bool keyring_add(struct db *db, const struct wrapper *wrapper, const struct keys *keys,
                 struct err *err)
{
    OWNED(buf_free) struct buf wrapped = BUF(WRAPPED_MAX_SIZE);
    const char *method = wrapper->from_passphrase ? "passphrase" : "key";

    seal(wrapper->key, BINDING, slice_make(keys, sizeof(*keys)), &wrapped);
    if (!buf_ok(&wrapped))
        return fail_memory(err);
    return db_run(db,
                  "INSERT INTO keyring (id, method, salt, passes, memory, wrapped)"
                  " VALUES ((SELECT COALESCE(MAX(id), 0) + 1 FROM keyring), $1, $2, $3, $4, $5)",
                  DB_ARGS(DB_STRING(method), DB_ARRAY(wrapper->salt), DB_INT(wrapper->passes),
                          DB_INT(wrapper->memory), DB_BYTES(buf_slice(&wrapped))),
                  err);
}

bool keyring_replace(struct db *db, const struct wrapper *wrapper, const struct keys *keys,
                     struct err *err)
{
    return db_run(db, "DELETE FROM keyring", DB_NO_ARGS, err) &&
           keyring_add(db, wrapper, keys, err);
}

bool keyring_is_rotating(struct db *db, bool *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(db, "SELECT COUNT(*) FROM keyring", DB_NO_ARGS);

    *out = db_next(&rows) && db_int(&rows, 0) > 1;
    return db_rows_ok(&rows, err);
}

bool keyring_check_settled(struct db *db, struct err *err)
{
    bool is_rotating = false;

    if (!keyring_is_rotating(db, &is_rotating, err))
        return false;
    if (!is_rotating)
        return true;
    err_set(err, &ERR_CONFLICT, "a key rotation did not finish, so the store has two keys");
    return fail_hint(err, "Run `locum key rotate` again or restart Locum, then try again.");
}
