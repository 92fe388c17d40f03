/* store/restore.c: going back to a backup while the store serves. */
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "store/backup.h"
#include "store/copy.h"
#include "store/internal.h"
#include "store/proof.h"
#include "store/replica.h"
#include "store/schema.h"
#include "store/sessions.h"

#define TOKENS_AT_ONCE 256

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool fail_locked(const struct unlock *unlock, struct err *err)
{
    if (err->kind != &ERR_STORE_KEY)
        return false;
    if (!unlock)
        err_set(err, &ERR_STORE_KEY, "the store's present key does not unlock it");
    return fail_hint(err,
                     "Give the key file or passphrase that was in use when the backup was made.");
}

/* What the files that a restore makes are named after. */
static const char *base_path(const struct store *store, const char *backup)
{
    return !store->is_shared ? store->path : store->home.path ? store->home.path : backup;
}

static bool source_open(struct store *store, const char *path, const struct unlock *unlock,
                        struct replica *source, struct err *err)
{
    OWNED(wrapper_free) struct wrapper *present = NULL;

    if (is_same_file(path, store->path)) {
        err_set(err, &ERR_INVALID, "it is the store itself");
        return fail_hint(err, "Name a file that `locum backup` wrote.");
    }
    if (!store_copy_wrapper(store, &present, err) ||
        !replica_open(path, base_path(store, path), unlock, present, source, err))
        return fail_locked(unlock, err);
    return store_read(source->store, &source->txn, err);
}

static bool check_rows(struct store_txn *txn, enum store_kind kind, struct err *err)
{
    OWNED(json_release) json_t *rows = NULL;

    if (!store_list(txn, kind, &(struct store_filter){ 0 }, &rows, NULL, err))
        return false;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        OWNED(json_release) json_t *row = NULL;
        OWNED(json_release) json_t *values = NULL;
        const char *id = json_string_value(json_object_get(json_array_get(rows, i), "id"));

        if (!store_get(txn, kind, id, &row, err) ||
            (kind == STORE_SECRET && !sealed_read_values(txn, id, &values, err)))
            return false;
    }
    return true;
}

/* Tokens need no check: all are about to be revoked. */
static bool source_check(struct replica *source, struct err *err)
{
    struct store_txn *txn = source->txn;
    struct audit_verdict verdict;
    int64_t next = 0;

    if (!check_rows(txn, STORE_SECRET, err) || !check_rows(txn, STORE_SCOPE, err) ||
        !check_rows(txn, STORE_IDENTITY, err) || !check_rows(txn, STORE_CANARY, err) ||
        !sealed_reseal_all(txn, NULL, err) ||
        !store_audit_check(source->store, &(struct audit_check){ 0 }, &verdict, &next, err))
        return false;
    return verdict_is_ok(&verdict) || fail(err, &ERR_STORE_DAMAGED, "audit %s", verdict.problem);
}

static bool fail_backup(const char *path, struct err *err)
{
    if (err->kind == &ERR_STORE_DAMAGED || err->kind == &ERR_STORE_FORMAT) {
        err_set_hint(
            err, "Use another backup, or the release that wrote this one. Nothing was changed.");
        err->kind = &ERR_STORE_FORMAT; /* the fault is the file's, not the server's */
    }
    return fail_context(err, "cannot restore %s", path);
}

static bool keep_safety_copy(struct store *store, const char *base, char path[PATH_MAX],
                             struct err *err)
{
    char stamp[32] = "";
    time_t now = time(NULL);
    struct tm utc;

    if (gmtime_r(&now, &utc))
        strftime(stamp, sizeof(stamp), "%Y%m%dT%H%M%SZ", &utc);
    for (unsigned attempt = 1;; attempt++) {
        int len = snprintf(path, PATH_MAX, "%s.replaced-%s-%u", base, stamp, attempt);
        if (len < 0 || len >= PATH_MAX)
            return fail(err, &ERR_INVALID, "the store's path is too long for a safety copy");
        if (!db_files_exist(path))
            return backup_write(store, path, err) || fail_context(err, "making the safety copy");
    }
}

/* A spool's mark never goes back: what it has delivered is in one log or the other. */
static bool merge_spools(struct db *to, struct db *from, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(from, "SELECT id, high_water, last_seq FROM spools", DB_NO_ARGS);

    while (db_next(&rows)) {
        if (!db_run(
                to,
                "INSERT INTO spools (id, high_water, last_seq) VALUES ($1, $2, $3)"
                " ON CONFLICT (id) DO UPDATE SET high_water = $2, last_seq = $3"
                " WHERE spools.high_water < $2",
                DB_ARGS(db_column(&rows, 0), DB_INT(db_int(&rows, 1)), DB_INT(db_int(&rows, 2))),
                err))
            return false;
    }
    return db_rows_ok(&rows, err);
}

/* The backup's keys come with its rows, but for the sealing key, which a rotation may have retired.
 */
static bool take_contents(struct store_txn *txn, const struct store_txn *from, struct err *err)
{
    OWNED(json_release) json_t *spent = NULL;
    OWNED(json_release) json_t *logins = NULL;
    OWNED(wrapper_free) struct wrapper *wrapper = NULL;
    OWNED(keys_free) struct keys *present = keys_new();

    if (!present)
        return fail_memory(err);
    *present = *txn->keys;
    /* A budget is never refilled. Those of tokens no longer matter. */
    if (!meters_of_identities(txn, &spent, err) || !logins_of_secrets(txn, &logins, err))
        return false;
    for (const char *const *table = schema_restored_tables; *table; table++) {
        if (!copy_table(txn->db, from->db, *table, err))
            return false;
    }
    *txn->keys = *from->keys;
    txn->known_seq = 0;
    return sealed_reseal_all(txn, present->seal, err) &&
           store_copy_wrapper(txn->store, &wrapper, err) &&
           keyring_replace(txn->db, wrapper, txn->keys, err) &&
           merge_spools(txn->db, from->db, err) && meters_keep(txn, spent, err) &&
           logins_keep(txn, logins, err) && minted_remove_orphans(txn, err) &&
           store_sessions_clear(txn, err);
}

static bool revoke_page(struct store_txn *txn, const json_t *tokens, int64_t *count,
                        struct err *err)
{
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        OWNED(json_release) json_t *token = NULL;
        const char *id = json_string_value(json_object_get(json_array_get(tokens, i), "id"));
        bool changed = false;

        if (!store_token_revoke(txn, id, &token, &changed, err))
            return false;
        *count += changed;
    }
    return true;
}

/* Expired ones too, since those can be renewed. */
static bool revoke_all(struct store_txn *txn, int64_t *count, struct err *err)
{
    char cursor[STORE_CURSOR_SIZE] = "";
    struct store_filter filter = { .limit = TOKENS_AT_ONCE, .cursor = cursor };

    do {
        OWNED(json_release) json_t *tokens = NULL;
        if (!store_list(txn, STORE_TOKEN, &filter, &tokens, cursor, err) ||
            !revoke_page(txn, tokens, count, err))
            return false;
    } while (cursor[0]);
    return true;
}

static bool describe_head(const struct store_txn *txn, json_t **out, struct err *err)
{
    char hash[AUDIT_HASH_TEXT_SIZE];
    struct signer signer;
    struct head head;

    if (!head_load(txn->db, txn->keys, &head, err))
        return false;
    head_format(&head, hash);
    signer_describe(txn->keys, &signer);
    *out = json_pack("{s:I, s:s, s:s}", "seq", (json_int_t)head.seq, "head", hash, "key_id",
                     signer.id);
    return *out || fail_memory(err);
}

static bool replace(struct store_txn *txn, const struct replica *source, const char *path,
                    const struct store_actor *actor, struct store_restored *out, struct err *err)
{
    OWNED(json_release) json_t *before = NULL;
    OWNED(json_release) json_t *after = NULL;

    if (!describe_head(txn, &before, err) || !take_contents(txn, source->txn, err) ||
        !describe_head(txn, &after, err) || !revoke_all(txn, &out->tokens_revoked, err) ||
        !changes_reset(txn, source->txn->counter, err))
        return false;
    out->abandoned_seq = json_integer_value(json_object_get(before, "seq"));
    out->counter = txn->counter;
    return store_audit(txn, "store.restored", actor,
                       json_pack("{s:o, s:o, s:I, s:O, s:O}", "path", backup_path_json(path),
                                 "safety_copy", backup_path_json(out->safety_copy),
                                 "tokens_revoked", (json_int_t)out->tokens_revoked, "before",
                                 before, "after", after),
                       err);
}

static bool restore(struct store *store, const char *path, const struct unlock *unlock,
                    const struct store_actor *actor, struct store_restored *out, struct err *err)
{
    OWNED(replica_close) struct replica source = { 0 };
    OWNED(store_end) struct store_txn *txn = NULL;

    if (!source_open(store, path, unlock, &source, err) || !source_check(&source, err))
        return fail_backup(path, err);
    /* The copy is made as the writer, so that no commit falls between it and the restore. */
    if (!store_write(store, &txn, err) || !db_lift_limits(txn->db, err) ||
        !keyring_check_settled(txn->db, err) ||
        !keep_safety_copy(store, base_path(store, path), out->safety_copy, err))
        return false;
    if (replace(txn, &source, path, actor, out, err))
        return store_commit(&txn, err);
    unlink(out->safety_copy);
    return false;
}

bool store_restore(struct store *store, const char *path, const struct unlock *unlock,
                   const struct store_actor *actor, struct store_restored *out, struct err *err)
{
    *out = (struct store_restored){ 0 };
    pthread_mutex_lock(&store->maintenance_lock);
    bool ok = restore(store, path, unlock, actor, out, err);
    pthread_mutex_unlock(&store->maintenance_lock);
    return ok;
}
