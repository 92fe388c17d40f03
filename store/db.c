#include "store/db_driver.h"
#include "store/stats.h"

/* Returns ok. A conflict is the caller's doing, and no failure of the database. */
static bool counted(bool ok, const struct err *err)
{
    if (!ok && err->kind != &ERR_CONFLICT)
        counter_add(&store_stats.errors, 1);
    return ok;
}

bool db_is_url(const char *location)
{
    return slice_starts(slice_of(location), S("postgresql://")) ||
           slice_starts(slice_of(location), S("postgres://"));
}

bool db_open(const char *location, enum db_mode mode, struct db **out, struct err *err)
{
    const struct db_driver *driver = db_is_url(location) ? &db_postgres : &db_sqlite;

    *out = NULL;
    if (counted(driver->open(location, mode, out, err), err))
        return true;
    db_close(out);
    return false;
}

void db_close(struct db **db)
{
    if (*db)
        (*db)->driver->close(*db);
    *db = NULL;
}

bool db_is_remote(const struct db *db)
{
    return db->driver == &db_postgres;
}

bool db_begin(struct db *db, struct err *err)
{
    return counted(db->driver->begin(db, err), err);
}

bool db_commit(struct db *db, struct err *err)
{
    return counted(db->driver->commit(db, err), err);
}

void db_rollback(struct db *db)
{
    db->driver->rollback(db);
}

bool db_was_stale(const struct db *db)
{
    return db->driver->was_stale && db->driver->was_stale(db);
}

bool db_lift_limits(struct db *db, struct err *err)
{
    return !db->driver->lift_limits || db->driver->lift_limits(db, err);
}

bool db_announce(struct db *db, struct err *err)
{
    return !db->driver->announce || db->driver->announce(db, err);
}

bool db_define(struct db *db, const char *sql, struct err *err)
{
    return db->driver->define(db, sql, err);
}

bool db_has_table(struct db *db, const char *table, bool *out, struct err *err)
{
    return db->driver->has_table(db, table, out, err);
}

bool db_run(struct db *db, const char *sql, struct db_args args, struct err *err)
{
    db->traces++;
    return counted(db->driver->run(db, sql, args, err), err);
}

bool db_await(struct db *db, struct err *err)
{
    bool ok = !db->driver->await || counted(db->driver->await(db, err), err);

    db->traces += !ok;
    return ok;
}

uint64_t db_traces(const struct db *db)
{
    return db->traces;
}

struct db_rows db_query(struct db *db, const char *sql, struct db_args args)
{
    return db->driver->query(db, sql, args);
}

struct db_rows db_scan(struct db *db, const char *sql, struct db_args args)
{
    return db->driver->scan(db, sql, args);
}

bool db_next(struct db_rows *rows)
{
    return rows->db->driver->next(rows);
}

bool db_rows_ok(const struct db_rows *rows, struct err *err)
{
    bool ok = counted(rows->db->driver->rows_ok(rows, err), err);

    rows->db->traces += !ok;
    return ok;
}

void db_rows_close(struct db_rows *rows)
{
    if (rows->statement)
        rows->db->driver->rows_close(rows);
    rows->statement = NULL;
}

size_t db_column_count(const struct db_rows *rows)
{
    return rows->db->driver->column_count(rows);
}

struct db_value db_column(const struct db_rows *rows, size_t column)
{
    return rows->db->driver->column(rows, column);
}

int64_t db_int(const struct db_rows *rows, size_t column)
{
    struct db_value value = db_column(rows, column);

    return value.type == DB_TYPE_INT ? value.number : -1;
}

struct slice db_bytes(const struct db_rows *rows, size_t column)
{
    return db_column(rows, column).bytes;
}

bool db_copy_bytes(const struct db_rows *rows, size_t column, uint8_t *out, size_t size)
{
    struct slice bytes = db_bytes(rows, column);

    if (!bytes.ptr || bytes.len != size)
        return false;
    memcpy(out, bytes.ptr, size);
    return true;
}
