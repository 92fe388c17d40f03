/* store/db_sqlite.c: store/db.h on SQLite. All that is SQLite's alone is here. */
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/disk.h"
#include "common/encoding.h"
#include "common/map.h"
#include "store/db_driver.h"
#include "store/reserve.h"
#include "store/store.h"

#define BUSY_TIMEOUT_MS 5000

struct file {
    struct db db;
    sqlite3 *handle;
    sqlite3_stmt *rollback; /* prepared early, so that it seldom needs memory */
    struct map statements;  /* by their SQL */
};

static struct file *file_of(struct db *db)
{
    return (struct file *)db;
}

static const char *const file_suffixes[] = { "", "-wal", "-shm", "-journal" };

static const char *const settings[] = {
    /* Larger pages slow issuing, which dirties one for each hash. Smaller ones slow the audit. */
    [DB_WRITE] = "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                 "PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA cache_size = -8192;"
                 "PRAGMA journal_size_limit = 33554432; PRAGMA temp_store = MEMORY",
    [DB_READ] = "PRAGMA temp_store = MEMORY",
    /* Exclusive mode keeps the log's index in memory, so no -shm file is made or rewritten. */
    [DB_INSPECT] = "PRAGMA locking_mode = EXCLUSIVE",
};

static bool fail_full(struct db *db, struct err *err)
{
    enum store_reserve share = reserve_allowed(file_of(db)->handle);

    if (share == STORE_RESERVE_NONE) {
        err_set(err, &ERR_STORE_FULL, "the disk is full, so nothing was changed");
        return fail_hint(err, DISK_FULL_HINT);
    }
    err_set(err, &ERR_STORE_FULL,
            "the disk is full and its reserve is spent, so nothing was revoked");
    if (share == STORE_RESERVE_HALF)
        return fail_hint(err, DISK_FULL_HINT " An admin's 'locum token revoke' has more room.");
    return fail_hint(err, DISK_FULL_HINT " 'locum stop' stops every agent until the next start.");
}

static bool fail_sqlite(struct db *db, int status, struct err *err)
{
    bool is_latest = file_of(db)->handle && sqlite3_errcode(file_of(db)->handle) == status;
    const char *cause = is_latest ? sqlite3_errmsg(file_of(db)->handle) : sqlite3_errstr(status);

    if (status == SQLITE_FULL)
        return fail_full(db, err);
    if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB) {
        err_set(err, &ERR_STORE_DAMAGED, "the store's file is damaged: %s", cause);
        return fail_hint(err, "Stop Locum, move the file aside and put a backup in its place.");
    }
    err_set(err, &ERR_INTERNAL, "the store's database failed: %s", cause);
    if ((status == SQLITE_IOERR || status == SQLITE_CANTOPEN) && is_latest &&
        disk_refused(sqlite3_system_errno(file_of(db)->handle))) {
        err_set(err, &ERR_INTERNAL, "the store's database failed: the disk is full");
        return fail_hint(err, DISK_FULL_HINT);
    }
    if (status == SQLITE_IOERR)
        return fail_hint(err, "Check the disk and its free space, then try again.");
    if (status == SQLITE_BUSY)
        return fail_hint(err, "Close the other program that has the store open.");
    if (status == SQLITE_CANTOPEN || status == SQLITE_READONLY)
        return fail_hint(err, "Check the owner and permissions of the file and its folder.");
    return false;
}

static bool execute(struct db *db, const char *sql, struct err *err)
{
    int status = sqlite3_exec(file_of(db)->handle, sql, NULL, NULL, NULL);

    return status == SQLITE_OK || fail_sqlite(db, status, err);
}

static bool file_name(const char *path, const char *suffix, char out[PATH_MAX])
{
    int len = snprintf(out, PATH_MAX, "%s%s", path, suffix);

    return len > 0 && len < PATH_MAX;
}

static bool has_file(const char *path, const char *suffix)
{
    char name[PATH_MAX];
    struct stat status;

    return file_name(path, suffix, name) && lstat(name, &status) == 0;
}

bool db_files_exist(const char *path)
{
    for (size_t i = 0; i < COUNT(file_suffixes); i++) {
        if (has_file(path, file_suffixes[i]))
            return true;
    }
    return false;
}

void db_remove_files(const char *path)
{
    char name[PATH_MAX];

    for (size_t i = 0; i < COUNT(file_suffixes); i++) {
        if (file_name(path, file_suffixes[i], name))
            unlink(name);
    }
}

static const char *file_uri(const char *path, const char *options, struct buf *uri)
{
    buf_add_string(uri, "file:");
    percent_encode(slice_of(path), "", uri);
    buf_add_string(uri, options);
    return buf_string(uri);
}

static int connect_to(struct db *db, const char *path)
{
    OWNED(buf_free) struct buf uri = BUF(4 * PATH_MAX);
    int flags = db->mode == DB_WRITE ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY;
    const char *options = "";

    /* An ordinary reader would create a log; an immutable one would ignore what a crash left. */
    if (db->mode == DB_INSPECT)
        options = has_file(path, "-wal") ? "?vfs=unix-none" : "?immutable=1";
    const char *name = file_uri(path, options, &uri);
    if (!name)
        return SQLITE_CANTOPEN;

    flags |= SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    int status = sqlite3_open_v2(name, &file_of(db)->handle, flags,
                                 db->mode == DB_WRITE ? reserve_vfs() : NULL);
    if (status == SQLITE_OK)
        status = sqlite3_busy_timeout(file_of(db)->handle, BUSY_TIMEOUT_MS);
    if (status == SQLITE_OK)
        status = sqlite3_db_config(file_of(db)->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    /* The schema has no triggers: one that someone added must not run on Locum's writes. */
    if (status == SQLITE_OK)
        status = sqlite3_db_config(file_of(db)->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    if (status == SQLITE_OK && db->mode != DB_WRITE)
        status = sqlite3_db_config(file_of(db)->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (status == SQLITE_OK)
        status =
            sqlite3_prepare_v2(file_of(db)->handle, "ROLLBACK", -1, &file_of(db)->rollback, NULL);
    return status;
}

static bool open_file(const char *path, enum db_mode mode, struct db **out, struct err *err)
{
    struct file *file = calloc(1, sizeof(*file));

    if (!file)
        return fail_memory(err);
    file->db = (struct db){ .driver = &db_sqlite, .mode = mode };
    struct db *db = *out = &file->db;
    int status = connect_to(db, path);
    if (status != SQLITE_OK)
        return fail_sqlite(db, status, err);
    if (!execute(db, settings[mode], err))
        return false;
    reserve_claim(file->handle);
    return true;
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

static void close_file(struct db *db)
{
    map_free(&file_of(db)->statements, finalize);
    sqlite3_finalize(file_of(db)->rollback);
    sqlite3_close(file_of(db)->handle);
    free(db);
}

static bool define(struct db *db, const char *sql, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(SQL_MAX_LEN);

    buf_add_string(&text, sql);
    if (slice_ends(slice_of(sql), S(DB_CLUSTERED)))
        buf_add_string(&text, " WITHOUT ROWID");
    const char *statement = buf_string(&text);
    return statement ? execute(db, statement, err) : fail_memory(err);
}

static bool has_table(struct db *db, const char *table, bool *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(db, "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = $1",
                 DB_ARGS(DB_STRING(table)));

    *out = db_next(&rows);
    return rows.status == SQLITE_NOTADB || db_rows_ok(&rows, err);
}

static int prepare(struct db *db, const char *sql, sqlite3_stmt **out)
{
    char text[SQL_MAX_LEN];

    *out = map_get(&file_of(db)->statements, slice_of(sql));
    if (*out)
        return SQLITE_OK;
    if (!slice_to_string(slice_of(sql), text, sizeof(text)))
        return SQLITE_TOOBIG;
    /* SQLite numbers "$2" by where it first appears, but "?2" by its digits. */
    for (char *at = strchr(text, '$'); at; at = strchr(at, '$'))
        *at = '?';

    int status =
        sqlite3_prepare_v3(file_of(db)->handle, text, -1, SQLITE_PREPARE_PERSISTENT, out, NULL);
    if (status == SQLITE_OK && !map_add(&file_of(db)->statements, slice_of(sql), *out)) {
        sqlite3_finalize(*out);
        return SQLITE_NOMEM;
    }
    return status;
}

static int bind(sqlite3_stmt *statement, int index, struct db_value value)
{
    /* A null pointer would bind NULL, not an empty value. */
    const char *bytes = value.bytes.ptr ? (const char *)value.bytes.ptr : "";

    switch (value.type) {
    case DB_TYPE_INT:
        return sqlite3_bind_int64(statement, index, value.number);
    case DB_TYPE_TEXT:
        return sqlite3_bind_text64(statement, index, bytes, value.bytes.len, SQLITE_STATIC,
                                   SQLITE_UTF8);
    case DB_TYPE_BYTES:
        return sqlite3_bind_blob64(statement, index, bytes, value.bytes.len, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, index);
    }
}

static struct db_rows query(struct db *db, const char *sql, struct db_args args)
{
    struct db_rows rows = { .db = db };
    sqlite3_stmt *statement = NULL;

    rows.status = prepare(db, sql, &statement);
    if (rows.status == SQLITE_OK && sqlite3_stmt_busy(statement))
        rows.status = SQLITE_MISUSE;
    if (rows.status != SQLITE_OK)
        return rows;
    rows.statement = statement;
    for (size_t i = 0; i < args.count && rows.status == SQLITE_OK; i++)
        rows.status = bind(statement, (int)i + 1, args.values[i]);
    return rows;
}

static bool next(struct db_rows *rows)
{
    if (rows->status == SQLITE_OK || rows->status == SQLITE_ROW)
        rows->status = sqlite3_step(rows->statement);
    return rows->status == SQLITE_ROW;
}

static bool rows_ok(const struct db_rows *rows, struct err *err)
{
    return rows->status == SQLITE_ROW || rows->status == SQLITE_DONE ||
           fail_sqlite(rows->db, rows->status, err);
}

static void rows_close(struct db_rows *rows)
{
    sqlite3_reset(rows->statement);
    sqlite3_clear_bindings(rows->statement);
}

static bool run(struct db *db, const char *sql, struct db_args args, struct err *err)
{
    OWNED(db_rows_close) struct db_rows rows = query(db, sql, args);

    while (next(&rows))
        continue;
    return rows_ok(&rows, err);
}

static bool begin(struct db *db, struct err *err)
{
    if (db->mode == DB_WRITE)
        reserve_allow(file_of(db)->handle, STORE_RESERVE_NONE);
    return run(db, db->mode == DB_WRITE ? "BEGIN IMMEDIATE" : "BEGIN", DB_NO_ARGS, err);
}

static bool commit(struct db *db, struct err *err)
{
    if (!run(db, "COMMIT", DB_NO_ARGS, err))
        return false;
    if (db->mode == DB_WRITE)
        reserve_curb_log(file_of(db)->handle);
    return true;
}

static void rollback(struct db *db)
{
    /* After some errors SQLite has rolled back already. After a PRAGMA it prepares the statement
     * again, which can fail. */
    for (int tries = 0; tries < 3 && !sqlite3_get_autocommit(file_of(db)->handle); tries++) {
        sqlite3_step(file_of(db)->rollback);
        sqlite3_reset(file_of(db)->rollback);
    }
}

static struct db_value read_column(const struct db_rows *rows, size_t column)
{
    int index = (int)column;
    int type = sqlite3_column_type(rows->statement, index);

    if (type == SQLITE_INTEGER)
        return DB_INT(sqlite3_column_int64(rows->statement, index));
    if (type != SQLITE_TEXT && type != SQLITE_BLOB)
        return (struct db_value){ .type = DB_TYPE_OTHER };

    const void *ptr = sqlite3_column_blob(rows->statement, index);
    size_t len = ptr ? (size_t)sqlite3_column_bytes(rows->statement, index) : 0;
    return type == SQLITE_TEXT ? DB_TEXT(slice_make(ptr, len)) : DB_BYTES(slice_make(ptr, len));
}

static size_t column_count(const struct db_rows *rows)
{
    return (size_t)sqlite3_column_count(rows->statement);
}

const struct db_driver db_sqlite = {
    .open = open_file,
    .close = close_file,
    .begin = begin,
    .commit = commit,
    .rollback = rollback,
    .define = define,
    .has_table = has_table,
    .run = run,
    .query = query,
    .scan = query,
    .next = next,
    .rows_ok = rows_ok,
    .rows_close = rows_close,
    .column_count = column_count,
    .column = read_column,
};

bool db_snapshot(struct db *db, const char *path, struct err *err)
{
    OWNED(buf_free) struct buf uri = BUF(4 * PATH_MAX);
    const char *name = file_uri(path, "", &uri);

    return name ? db_run(db, "VACUUM INTO $1", DB_ARGS(DB_STRING(name)), err) : fail_memory(err);
}

bool db_check(struct db *db, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(db, "PRAGMA integrity_check(1)", DB_NO_ARGS);

    if (db_next(&rows) && !slice_is(db_bytes(&rows, 0), "ok"))
        return fail_sqlite(db, SQLITE_CORRUPT, err);
    return db_rows_ok(&rows, err);
}

void db_use_reserve(struct db *db, enum store_reserve share)
{
    if (db->driver == &db_sqlite)
        reserve_allow(file_of(db)->handle, share);
}

void db_shrink(struct db *db)
{
    if (db->driver == &db_sqlite)
        sqlite3_db_release_memory(file_of(db)->handle);
}

bool db_flush_log(struct db *db, struct err *err)
{
    if (db->driver != &db_sqlite)
        return true;
    /* Writers wait meanwhile, so give readers only a moment to finish. */
    sqlite3_busy_timeout(file_of(db)->handle, 100);
    int status = sqlite3_wal_checkpoint_v2(file_of(db)->handle, NULL, SQLITE_CHECKPOINT_TRUNCATE,
                                           NULL, NULL);
    sqlite3_busy_timeout(file_of(db)->handle, BUSY_TIMEOUT_MS);
    reserve_claim(file_of(db)->handle);
    return status == SQLITE_OK || fail_sqlite(db, status, err);
}
