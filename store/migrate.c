/* The file is renamed before the database commits and again after, so that at no moment could a
 * broker serve from each. */
#include "store/migrate.h"

#include <stdio.h>

#include "common/file.h"
#include "store/audit.h"
#include "store/copy.h"
#include "store/internal.h"
#include "store/minted.h"
#include "store/proof.h"
#include "store/replica.h"
#include "store/schema.h"

struct names {
    char moving[PATH_MAX], moved[PATH_MAX];
};

static bool make_names(const char *path, struct names *out, struct err *err)
{
    return (snprintf(out->moving, PATH_MAX, "%s.migrating", path) < PATH_MAX &&
            snprintf(out->moved, PATH_MAX, "%s.migrated", path) < PATH_MAX) ||
           fail(err, &ERR_INVALID, "the store's path is too long");
}

static bool fail_interrupted(struct err *err)
{
    return fail_hint(err, "Run 'locum store migrate' again, with the same store.url. Nothing is "
                          "lost: it goes on from where it stopped.");
}

bool store_check_not_migrated(const char *path, struct err *err)
{
    struct names names;

    if (!make_names(path, &names, err))
        return false;
    if (file_exists(names.moving)) {
        err_set(err, &ERR_INVALID, "the store's move to PostgreSQL was interrupted");
        return fail_interrupted(err);
    }
    if (!file_exists(names.moved))
        return true;
    err_set(err, &ERR_INVALID, "the store has moved to PostgreSQL, leaving %s", names.moved);
    return fail_hint(err, "Set store.url in config.json to the database that it moved to. To start "
                          "afresh instead, move that file away.");
}

/* On the replica, so that a move that fails leaves the store as it was. */
static bool record_move(struct store *store, const char *path, const struct store_actor *actor,
                        struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    return store_write(store, &txn, err) && keyring_check_settled(txn->db, err) &&
           store_mint_release_all(txn, err) &&
           store_audit(txn, "store.migrated", actor,
                       json_pack("{s:o}", "path", backup_path_json(path)), err) &&
           store_commit(&txn, err);
}

static bool empty_log(const char *path, struct err *err)
{
    OWNED(db_close) struct db *db = NULL;

    return db_open(path, DB_WRITE, &db, err) && db_flush_log(db, err);
}

static bool fail_occupied(struct err *err)
{
    err_set(err, &ERR_CONFLICT, "the database already has a store");
    return fail_hint(err, "Point store.url at an empty database. Nothing was changed.");
}

/* Leaves the transaction open. Caller owns *out, whatever the result. */
static bool fill_database(const char *url, struct db *from, struct db **out, int64_t *rows,
                          struct err *err)
{
    return db_open(url, DB_WRITE, out, err) && db_begin(*out, err) && db_lift_limits(*out, err) &&
           schema_create(*out, err) && copy_all_tables(*out, from, err) &&
           copy_verify(*out, from, rows, err);
}

/* The commit of an earlier call may have happened with nobody left to hear of it. */
static bool check_same_store(const char *url, const struct unlock *unlock, const struct keys *keys,
                             struct err *err)
{
    OWNED(unlocked_free) struct unlocked unlocked = { 0 };
    OWNED(db_close) struct db *db = NULL;

    if (!db_open(url, DB_READ, &db, err))
        return false;
    if (!keyring_unlock(db, unlock, NULL, &unlocked, err))
        return err->kind == &ERR_STORE_KEY && fail_occupied(err);
    return sodium_memcmp(unlocked.keys->sign, keys->sign, sizeof(keys->sign)) == 0 ||
           fail_occupied(err);
}

static bool move(const char *file, const char *moving, const char *url, struct db *from,
                 int64_t *rows, struct err *err)
{
    OWNED(db_close) struct db *db = NULL;

    if (!fill_database(url, from, &db, rows, err))
        return fail_context(err, "nothing was moved");
    /* Only the file itself is renamed, so nothing may be left in its log. */
    if (file != moving && (!empty_log(file, err) || !file_rename(file, moving, err)))
        return false;
    return db_commit(db, err) || fail_interrupted(err);
}

static bool find_file(const char *path, const struct names *names, const char **out,
                      struct err *err)
{
    *out = file_exists(names->moving) ? names->moving : path;
    if (file_exists(path))
        return staging_check_free(names->moving, err) && staging_check_free(names->moved, err);
    if (*out != path)
        return true;
    if (file_exists(names->moved)) {
        err_set(err, &ERR_CONFLICT, "the store has moved already, leaving %s", names->moved);
        return fail_hint(err, "Start Locum. To change databases, back up and restore.");
    }
    err_set(err, &ERR_NOT_FOUND, "there is no store at %s", path);
    return fail_hint(err, "Start Locum: it makes a new store in an empty database.");
}

bool store_migrate(const char *path, const char *url, const struct unlock *unlock,
                   const struct store_actor *actor, struct store_migrated *out, struct err *err)
{
    OWNED(replica_close) struct replica replica = { 0 };
    struct names names;
    const char *file = NULL;
    bool has_store = false;
    int64_t next = 0;

    *out = (struct store_migrated){ 0 };
    if (!make_names(path, &names, err) || !find_file(path, &names, &file, err) ||
        !store_probe(url, &has_store, err))
        return false;
    if (has_store && file == path)
        return fail_occupied(err);
    staging_sweep(path);
    if (!replica_open(file, path, unlock, NULL, &replica, err) ||
        !record_move(replica.store, path, actor, err) ||
        !store_audit_check(replica.store, &(struct audit_check){ 0 }, &out->log, &next, err) ||
        !store_read(replica.store, &replica.txn, err))
        return fail_context(err, "%s", file);
    if (has_store ? !check_same_store(url, unlock, replica.txn->keys, err)
                  : !move(file, names.moving, url, replica.txn->db, &out->rows, err))
        return false;
    memcpy(out->old_file, names.moved, PATH_MAX);
    return file_rename(names.moving, names.moved, err) || fail_interrupted(err);
}
