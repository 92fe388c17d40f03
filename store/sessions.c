#include "store/sessions.h"

#include "store/internal.h"

#define COLUMNS "id, hash, identity_id, name, role, is_link, created_at_ms, expires_at_ms, mac"

enum {
    ID,
    HASH,
    IDENTITY_ID,
    NAME,
    ROLE,
    IS_LINK,
    CREATED_AT_MS,
    EXPIRES_AT_MS,
    MAC
};

static void hash_key(const struct store_txn *txn, struct slice key, uint8_t hash[MAC_SIZE])
{
    mac_compute(txn->keys->lookup, "session", DB_ARGS(DB_BYTES(key)), hash);
}

bool store_session_put(struct store_txn *txn, const struct session *session, struct slice key,
                       struct err *err)
{
    uint8_t hash[MAC_SIZE], mac[MAC_SIZE];
    struct db_args row =
        DB_ARGS(DB_STRING(session->id), DB_ARRAY(hash), DB_STRING(session->identity_id),
                DB_STRING(session->name), DB_STRING(session->role), DB_INT(session->is_link),
                DB_INT(session->created_at_ms), DB_INT(session->expires_at_ms), DB_ARRAY(mac));

    hash_key(txn, key, hash);
    mac_compute(txn->keys->mac, "session", (struct db_args){ row.values, MAC }, mac);
    txn->changed_rows = true;
    return db_run(txn->db, "DELETE FROM sessions WHERE id = $1 OR expires_at_ms <= $2",
                  DB_ARGS(DB_STRING(session->id), DB_INT(session->created_at_ms)), err) &&
           db_run(txn->db,
                  "INSERT INTO sessions (" COLUMNS ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
                  row, err);
}

static bool read_row(const struct store_txn *txn, const struct db_rows *rows, struct session *out)
{
    struct db_value covered[MAC];

    for (size_t column = 0; column < MAC; column++)
        covered[column] = db_column(rows, column);
    out->is_link = db_int(rows, IS_LINK) != 0;
    out->created_at_ms = db_int(rows, CREATED_AT_MS);
    out->expires_at_ms = db_int(rows, EXPIRES_AT_MS);
    return mac_matches(txn->keys->mac, "session", (struct db_args){ covered, MAC },
                       db_bytes(rows, MAC)) &&
           slice_to_string(db_bytes(rows, ID), out->id, sizeof(out->id)) &&
           slice_to_string(db_bytes(rows, IDENTITY_ID), out->identity_id,
                           sizeof(out->identity_id)) &&
           slice_to_string(db_bytes(rows, NAME), out->name, sizeof(out->name)) &&
           slice_to_string(db_bytes(rows, ROLE), out->role, sizeof(out->role));
}

static bool find_one(struct store_txn *txn, const char *sql, struct db_args args,
                     struct session *out, struct err *err)
{
    OWNED(db_rows_close) struct db_rows rows = db_query(txn->db, sql, args);

    if (db_next(&rows) && read_row(txn, &rows, out))
        return true;
    return db_rows_ok(&rows, err) && fail(err, &ERR_NOT_FOUND, "there is no such session");
}

bool store_session_by_key(struct store_txn *txn, struct slice key, int64_t now_ms,
                          struct session *out, struct err *err)
{
    uint8_t hash[MAC_SIZE];

    hash_key(txn, key, hash);
    return find_one(txn, "SELECT " COLUMNS " FROM sessions WHERE hash = $1 AND expires_at_ms > $2",
                    DB_ARGS(DB_ARRAY(hash), DB_INT(now_ms)), out, err);
}

bool store_session_get(struct store_txn *txn, const char *id, int64_t now_ms, struct session *out,
                       struct err *err)
{
    return find_one(txn, "SELECT " COLUMNS " FROM sessions WHERE id = $1 AND expires_at_ms > $2",
                    DB_ARGS(DB_STRING(id), DB_INT(now_ms)), out, err);
}

bool store_sessions_list(struct store_txn *txn, const struct session_filter *filter,
                         struct session *out, size_t limit, size_t *count, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(
        txn->db,
        "SELECT " COLUMNS " FROM sessions WHERE expires_at_ms > $1 AND ($2 = 1 OR identity_id = $3)"
        " AND (created_at_ms, id) > ($4, $5) ORDER BY created_at_ms, id",
        DB_ARGS(DB_INT(filter->now_ms), DB_INT(!filter->identity_id),
                DB_STRING(filter->identity_id), DB_INT(filter->after_ms),
                DB_STRING(filter->after_id)));

    for (*count = 0; *count < limit && db_next(&rows);)
        *count += read_row(txn, &rows, &out[*count]);
    return db_rows_ok(&rows, err);
}

bool store_session_remove(struct store_txn *txn, const char *id, struct err *err)
{
    txn->changed_rows = true;
    return db_run(txn->db, "DELETE FROM sessions WHERE id = $1", DB_ARGS(DB_STRING(id)), err);
}

bool store_sessions_clear(struct store_txn *txn, struct err *err)
{
    return db_run(txn->db, "DELETE FROM sessions", DB_NO_ARGS, err);
}
