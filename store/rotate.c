/* store/rotate.c: changing the unlock key in two commits, with the key saved in between.
 * Among brokers it is one commit, which the database puts in order with any other maintenance. */
#include "common/log.h"
#include "store/audit.h"
#include "store/internal.h"

static const struct store_actor start_up = { "locum", "a key rotation was interrupted" };

static json_t *describe(const struct wrapper *wrapper)
{
    return json_pack("{s:s}", "unlock", wrapper->from_passphrase ? "passphrase" : "key");
}

/* Rows from an earlier attempt stay: the key on disk may be any of theirs. */
static bool add_key(struct store *store, const struct wrapper *next,
                    const struct store_actor *actor, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    return store_write(store, &txn, err) && db_lift_limits(txn->db, err) &&
           sealed_reseal_all(txn, NULL, err) && keyring_add(txn->db, next, txn->keys, err) &&
           store_audit(txn, "key.rotation_started", actor,
                       json_pack("{s:o}", "after", describe(next)), err) &&
           store_commit(&txn, err);
}

static void erase_old_rows(struct store *store)
{
    struct err err;

    pthread_mutex_lock(&store->writer_lock);
    if (!db_flush_log(store->writer->db, &err))
        log_line(LOG_WARNING, "the old keyring may stay in the store's files until Locum stops: %s",
                 err.message);
    pthread_mutex_unlock(&store->writer_lock);
}

/* Whoever meets the new keyring must find the wrapper that opens it. */
static bool commit_with_wrapper(struct store_txn **txn, const struct wrapper *next, struct err *err)
{
    struct store *store = (*txn)->store;

    pthread_mutex_lock(&store->wrapper_lock);
    bool ok = store_commit(txn, err);
    if (ok && next != store->wrapper)
        *store->wrapper = *next;
    pthread_mutex_unlock(&store->wrapper_lock);
    return ok;
}

static bool keep_only(struct store *store, const struct wrapper *next,
                      const struct store_actor *actor, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(keys_free) struct keys *fresh = keys_new();

    if (!fresh)
        return fail_memory(err);
    keys_generate(fresh);
    if (!store_write(store, &txn, err) || !db_lift_limits(txn->db, err) ||
        !minted_reseal_all(txn, fresh->seal, err) || !sealed_reseal_all(txn, fresh->seal, err) ||
        !keyring_replace(txn->db, next, txn->keys, err) ||
        !store_audit(txn, "key.rotated", actor, json_pack("{s:o}", "after", describe(next)), err) ||
        !commit_with_wrapper(&txn, next, err))
        return false;
    erase_old_rows(store);
    return true;
}

static bool rotate(struct store *store, const struct wrapper *next, store_save_key *save,
                   void *context, const struct store_actor *actor, struct err *err)
{
    if (store->is_shared && !save)
        return keep_only(store, next, actor, err);
    if (!add_key(store, next, actor, err))
        return false;
    if ((save && !save(context, err)) || !keep_only(store, next, actor, err))
        return fail_context(err, "the rotation did not finish, and both keys open the store");
    return true;
}

bool store_rotate_key(struct store *store, const struct unlock *next, store_save_key *save,
                      void *context, const struct store_actor *actor, struct err *err)
{
    OWNED(wrapper_free) struct wrapper *wrapper = NULL;

    if (!wrapper_make(next, &wrapper, err))
        return false;
    pthread_mutex_lock(&store->maintenance_lock);
    bool ok = rotate(store, wrapper, save, context, actor, err);
    pthread_mutex_unlock(&store->maintenance_lock);
    return ok;
}

bool rotation_settle(struct store *store, bool opened_by_old_key, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    bool is_rotating = false;

    if (!keyring_is_rotating(store->writer->db, &is_rotating, err))
        return false;
    if (!is_rotating)
        return true;
    if (!opened_by_old_key)
        return keep_only(store, store->wrapper, &start_up, err);
    return store_write(store, &txn, err) &&
           keyring_replace(txn->db, store->wrapper, txn->keys, err) &&
           store_audit(txn, "key.rotation_abandoned", &start_up, json_object(), err) &&
           store_commit(&txn, err);
}
