#include "store/injectors.h"

#include <stdlib.h>

#include "common/encoding.h"
#include "store/internal.h"

#define COLUMNS                                                                                    \
    "name, instance, applied, lease_ms, flushed, reach, reset_below, joined_at_ms, address,"       \
    " version, problem"
#define ROLL_CALL_ID "roll"
#define LEASE_MAX_MS INT32_MAX

bool injector_id_equal(const struct injector_id *a, const struct injector_id *b)
{
    return strcmp(a->name, b->name) == 0 && strcmp(a->instance, b->instance) == 0;
}

static bool read_text(const struct db_rows *rows, size_t column, char *out, size_t size)
{
    return utf8_is_valid(db_bytes(rows, column)) &&
           slice_to_string(db_bytes(rows, column), out, size);
}

static bool read_row(const struct db_rows *rows, struct injector_row *out, struct err *err)
{
    *out = (struct injector_row){ .applied = db_int(rows, 2),
                                  .lease_ms = db_int(rows, 3),
                                  .flushed = db_int(rows, 4),
                                  .reset_below = db_int(rows, 6),
                                  .joined_at_ms = db_int(rows, 7) };
    if (out->lease_ms > 0 && out->lease_ms <= LEASE_MAX_MS &&
        read_text(rows, 0, out->id.name, sizeof(out->id.name)) &&
        read_text(rows, 1, out->id.instance, sizeof(out->id.instance)) &&
        read_text(rows, 5, out->reach, sizeof(out->reach)) &&
        read_text(rows, 8, out->address, sizeof(out->address)) &&
        read_text(rows, 9, out->version, sizeof(out->version)) &&
        read_text(rows, 10, out->problem, sizeof(out->problem)))
        return true;
    err_set(err, &ERR_STORE_DAMAGED, "an injector's row was edited outside Locum");
    return fail_hint(err, "Stop the injectors, and empty the table 'injectors'.");
}

bool store_injectors(struct store_txn *txn, struct injector_rows *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db, "SELECT " COLUMNS " FROM injectors ORDER BY name, joined_at_ms, instance",
                 DB_NO_ARGS);
    size_t room = 0;

    *out = (struct injector_rows){ 0 };
    while (db_next(&rows)) {
        if (out->count == room) {
            room = room ? 2 * room : 8;
            struct injector_row *items = reallocarray(out->items, room, sizeof(*items));
            if (!items)
                return fail_memory(err);
            out->items = items;
        }
        if (!read_row(&rows, &out->items[out->count++], err))
            return false;
    }
    return db_rows_ok(&rows, err);
}

void injector_rows_free(struct injector_rows *rows)
{
    free(rows->items);
    *rows = (struct injector_rows){ 0 };
}

bool store_injector_get(struct store_txn *txn, const struct injector_id *id,
                        struct injector_row *out, bool *found, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows =
        db_query(txn->db, "SELECT " COLUMNS " FROM injectors WHERE name = $1 AND instance = $2",
                 DB_ARGS(DB_STRING(id->name), DB_STRING(id->instance)));

    *out = (struct injector_row){ 0 };
    *found = db_next(&rows);
    return *found ? read_row(&rows, out, err) : db_rows_ok(&rows, err);
}

bool store_injector_put(struct store_txn *txn, const struct injector_row *row, struct err *err)
{
    store_announce(txn);
    return db_run(txn->db,
                  "INSERT INTO injectors (" COLUMNS ")"
                  " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)"
                  " ON CONFLICT (name, instance) DO UPDATE SET applied = $3, lease_ms = $4,"
                  " flushed = $5, reach = $6, reset_below = $7, address = $9, problem = $11",
                  DB_ARGS(DB_STRING(row->id.name), DB_STRING(row->id.instance),
                          DB_INT(row->applied), DB_INT(row->lease_ms), DB_INT(row->flushed),
                          DB_STRING(row->reach), DB_INT(row->reset_below),
                          DB_INT(row->joined_at_ms), DB_STRING(row->address),
                          DB_STRING(row->version), DB_STRING(row->problem)),
                  err);
}

bool store_injector_remove(struct store_txn *txn, const struct injector_id *id, struct err *err)
{
    store_announce(txn);
    return db_run(txn->db, "DELETE FROM injectors WHERE name = $1 AND instance = $2",
                  DB_ARGS(DB_STRING(id->name), DB_STRING(id->instance)), err);
}

/* 0 if there is no row. */
static bool read_number(struct store_txn *txn, const char *sql, struct db_args args, int64_t *out,
                        struct err *err)
{
    OWNED(db_rows_close) struct db_rows rows = db_query(txn->db, sql, args);

    *out = db_next(&rows) ? db_int(&rows, 0) : 0;
    return db_rows_ok(&rows, err) &&
           ((*out >= 0 && *out <= COUNTER_MAX) ||
            fail(err, &ERR_STORE_DAMAGED, "the roll of injectors was edited outside Locum"));
}

bool store_injector_count(struct store_txn *txn, const char *name, int64_t *out, struct err *err)
{
    return read_number(txn, "SELECT COUNT(*) FROM injectors WHERE name = $1",
                       DB_ARGS(DB_STRING(name)), out, err);
}

bool store_injectors_lag(struct store_txn *txn, int64_t *lease_ms, struct err *err)
{
    return read_number(txn, "SELECT COALESCE(MAX(lease_ms), 0) FROM injectors WHERE applied < $1",
                       DB_ARGS(DB_INT(txn->counter)), lease_ms, err);
}

bool store_roll_call(struct store_txn *txn, struct err *err)
{
    return changes_note(txn, ROLL_CALL_ID, false, err);
}

bool store_flush_get(struct store_txn *txn, int64_t *out, struct err *err)
{
    return read_number(txn, "SELECT value FROM meta WHERE name = 'flush'", DB_NO_ARGS, out, err);
}

bool store_flush_set(struct store_txn *txn, int64_t flush, struct err *err)
{
    store_announce(txn);
    return db_run(txn->db, "UPDATE meta SET value = $1 WHERE name = 'flush'",
                  DB_ARGS(DB_INT(flush)), err);
}
