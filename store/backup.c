#include "store/backup.h"

#include <unistd.h>

#include "common/encoding.h"
#include "store/audit.h"
#include "store/copy.h"
#include "store/internal.h"
#include "store/schema.h"
#include "store/staging.h"

/* Only the file itself gets the backup's name, so nothing may be left in its log. */
static bool export_to_file(struct db *reader, const char *path, struct err *err)
{
    OWNED(db_close) struct db *file = NULL;

    return db_begin(reader, err) && db_lift_limits(reader, err) && schema_check(reader, err) &&
           db_open(path, DB_WRITE, &file, err) && db_begin(file, err) && schema_create(file, err) &&
           copy_all_tables(file, reader, err) && db_commit(file, err) && db_flush_log(file, err);
}

bool backup_write(struct store *store, const char *path, struct err *err)
{
    OWNED(staging_discard) struct staging staging = { 0 };
    OWNED(db_close) struct db *reader = NULL;

    return staging_check_free(path, err) && staging_create(path, &staging, err) &&
           db_open(store->path, DB_READ, &reader, err) &&
           (store->is_shared ? export_to_file(reader, staging.path, err)
                             : db_snapshot(reader, staging.path, err)) &&
           staging_publish(&staging, path, err);
}

json_t *backup_path_json(const char *path)
{
    OWNED(buf_free) struct buf text = BUF(4 * PATH_MAX);

    terminal_escape(slice_of(path), &text);
    return json_string(buf_string(&text));
}

bool store_backup(struct store *store, const char *path, const struct store_actor *actor,
                  struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    if (!backup_write(store, path, err))
        return false;
    if (store_write(store, &txn, err) &&
        store_audit(txn, "store.backed_up", actor,
                    json_pack("{s:o}", "path", backup_path_json(path)), err) &&
        store_commit(&txn, err))
        return true;
    /* No copy of the store is made off the record. */
    unlink(path);
    return false;
}
