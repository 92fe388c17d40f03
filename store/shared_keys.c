/* store/shared_keys.c: keeping up with a keyring that other brokers change, by rotation or restore.
 * A transaction on a shared store begins only with the keys of its own snapshot. */
#include "common/clock.h"
#include "common/log.h"
#include "store/internal.h"

#define READ_KEY_EVERY_MS SECOND_MS /* each may run a command, or Argon2id */

void store_set_home(struct store *store, const struct store_home *home)
{
    store->home = *home;
}

bool store_uses_key(struct store *store, const struct unlock *unlock)
{
    pthread_mutex_lock(&store->wrapper_lock);
    bool is_same = wrapper_is_of(store->wrapper, unlock);
    pthread_mutex_unlock(&store->wrapper_lock);
    return is_same;
}

bool store_copy_wrapper(struct store *store, struct wrapper **out, struct err *err)
{
    *out = wrapper_new();
    if (!*out)
        return fail_memory(err);
    pthread_mutex_lock(&store->wrapper_lock);
    **out = *store->wrapper;
    pthread_mutex_unlock(&store->wrapper_lock);
    return true;
}

static bool fail_outdated(struct err *err)
{
    err_set(err, &ERR_STORE_UNAVAILABLE,
            "the store's unlock key was rotated, and this broker does not have the new one");
    return fail_hint(err, "Put it where this broker's config.json says, and it goes on by itself. "
                          "If its passphrase is typed, restart it.");
}

static bool unlock_with_new_key(struct store *store, struct db *db, struct unlocked *out,
                                struct err *err)
{
    OWNED(buf_free) struct buf key = BUF(UNLOCK_KEY_LIMIT);
    struct unlock unlock = { 0 };

    if (!store->home.read_key || clock_steady_ms() < store->next_key_read_ms)
        return fail_outdated(err);

    bool ok = store->home.read_key(store->home.context, &unlock.method, &key, err);
    unlock.secret = buf_slice(&key);
    ok = ok && keyring_unlock(db, &unlock, NULL, out, err);
    if (ok) {
        *store->wrapper = *out->wrapper;
        store->next_key_read_ms = 0;
        log_line(LOG_INFO, "the store's unlock key was rotated, and this broker has the new one");
        return true;
    }
    if (err->kind == &ERR_STORE_UNAVAILABLE)
        return false;
    if (store->next_key_read_ms == 0)
        log_line(LOG_ERROR, "the store's unlock key was rotated: %s", err->message);
    store->next_key_read_ms = clock_steady_ms() + READ_KEY_EVERY_MS;
    return fail_outdated(err);
}

static bool reload(struct store *store, struct db *db, struct err *err)
{
    OWNED(unlocked_free) struct unlocked unlocked = { 0 };

    if (!keyring_unlock(db, NULL, store->wrapper, &unlocked, err)) {
        unlocked_free(&unlocked);
        if (err->kind != &ERR_STORE_KEY || !unlock_with_new_key(store, db, &unlocked, err))
            return false;
    }
    pthread_mutex_lock(&store->reader_lock);
    if (!keyring_stamp_equal(&store->stamp, &unlocked.stamp)) {
        *store->keys = *unlocked.keys;
        store->stamp = unlocked.stamp;
        /* A restore takes the log back with it. */
        atomic_store(&store->committed_seq, 0);
    }
    pthread_mutex_unlock(&store->reader_lock);
    return true;
}

bool shared_keys_reload(struct store *store, struct db *db, struct err *err)
{
    pthread_mutex_lock(&store->wrapper_lock);
    bool ok = reload(store, db, err);
    pthread_mutex_unlock(&store->wrapper_lock);
    return ok;
}
