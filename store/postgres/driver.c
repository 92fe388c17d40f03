/* store/postgres/driver.c: store/db.h on PostgreSQL. See docs/postgresql.md. */
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

#include "store/db_driver.h"
#include "store/postgres/connection.h"
#include "store/store.h"

/* The number is "Locum" in ASCII. Each statement after this one sees all that earlier writers
 * committed, which a snapshot taken while it waited would not. */
#define BEGIN_WRITING "BEGIN ISOLATION LEVEL READ COMMITTED"
#define LOCK_OUT_WRITERS "SELECT pg_catalog.pg_advisory_xact_lock(328286303597)"
#define BEGIN_READING "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

#define LIFT_LIMITS                                                                                \
    "SELECT set_config('idle_in_transaction_session_timeout', '10min', true),"                     \
    " set_config('statement_timeout', '10min', true)"

/* A scan fetches few rows at first, then as many as should come to this size. */
#define FIRST_FETCH 8
#define FETCH_GROWTH 16
#define MAX_FETCH 4096
#define FETCH_SIZE MIB

enum {
    ROWS_OK,
    ROWS_FAILED
};

struct session {
    struct db db;
    struct buf url;
    struct pg_connection connection;

    uint64_t transaction; /* counts them */
    bool is_in_transaction;
    bool has_begun;        /* the server has said so */
    bool is_reused;        /* the connection is older than the transaction */
    unsigned open_cursors; /* a bit for each */
};

struct result {
    PGresult *batch;
    int row;

    /* Of a scan. */
    size_t asked; /* for this batch; 0 for a query */
    unsigned cursor;
    uint64_t transaction;
};

static struct session *session_of(struct db *db)
{
    return (struct session *)db;
}

static bool report(const struct session *session, struct err *err)
{
    *err = session->connection.failure;
    return false;
}

/* Never inside a transaction, whose earlier statements would be missing. */
static bool ensure_connected(struct session *session)
{
    return session->connection.handle ||
           (!session->is_in_transaction &&
            pg_connect(&session->connection, (const char *)session->url.ptr, session->db.mode));
}

/* A database can be made read-only under an open connection, as when a failover fences it off.
 * That counts as losing it, so the next attempt looks for a primary. */
static bool check_still_writable(struct pg_connection *connection)
{
    const char *read_only = PQparameterStatus(connection->handle, "default_transaction_read_only");

    if (!read_only || strcmp(read_only, "on") != 0)
        return true;
    pg_disconnect(connection);
    connection->was_lost = true;
    return fail(&connection->failure, &ERR_STORE_UNAVAILABLE, "PostgreSQL has become read-only");
}

static bool finish(struct session *session, PGresult **last)
{
    bool is_beginning = session->is_in_transaction && !session->has_begun;

    if (!pg_finish(&session->connection, last) ||
        (is_beginning && !check_still_writable(&session->connection)))
        return false;
    session->has_begun = session->is_in_transaction;
    return true;
}

static bool open_session(const char *url, enum db_mode mode, struct db **out, struct err *err)
{
    struct session *session = malloc(sizeof(*session));

    if (!session)
        return fail_memory(err);
    *session = (struct session){ .db = { .driver = &db_postgres, .mode = mode },
                                 .url = BUF(SQL_MAX_LEN + 1) };
    *out = &session->db;
    buf_add_string(&session->url, url);
    if (!buf_string(&session->url))
        return fail_memory(err);
    return ensure_connected(session) || report(session, err);
}

static void close_session(struct db *db)
{
    pg_disconnect(&session_of(db)->connection);
    buf_free(&session_of(db)->url);
    free(db);
}

static bool begin(struct db *db, struct err *err)
{
    struct session *session = session_of(db);
    struct pg_connection *connection = &session->connection;

    session->is_reused = connection->handle != NULL;
    if (!ensure_connected(session))
        return report(session, err);
    session->is_in_transaction = true;
    bool ok = db->mode == DB_WRITE ? pg_send(connection, BEGIN_WRITING, DB_NO_ARGS) &&
                                         pg_send(connection, LOCK_OUT_WRITERS, DB_NO_ARGS)
                                   : pg_send(connection, BEGIN_READING, DB_NO_ARGS);
    return ok || report(session, err);
}

static void end_transaction(struct session *session)
{
    session->transaction++;
    session->is_in_transaction = session->has_begun = session->connection.is_patient = false;
    session->open_cursors = 0;
}

static bool commit(struct db *db, struct err *err)
{
    struct session *session = session_of(db);
    bool may_be_sent = session->connection.handle != NULL;
    bool ok = pg_send(&session->connection, "COMMIT", DB_NO_ARGS) && finish(session, NULL);

    end_transaction(session);
    if (ok)
        return true;
    report(session, err);
    if (may_be_sent && !session->connection.was_refused) {
        err_add_context(err, "the change may or may not have been saved");
        err_set_hint(err, "Once PostgreSQL is back, see whether it was before you repeat it.");
        err->retry_after_seconds = 0;
    }
    return false;
}

static void rollback(struct db *db)
{
    struct session *session = session_of(db);

    /* A failure still on its way must not be taken for the next transaction's. Closing is a
     * rollback too, and the answer to this one can wait. */
    if (session->is_in_transaction &&
        !(finish(session, NULL) && pg_send(&session->connection, "ROLLBACK", DB_NO_ARGS)))
        pg_disconnect(&session->connection);
    end_transaction(session);
}

static bool was_stale(const struct db *db)
{
    const struct session *session = (const struct session *)db;

    return session->is_reused && !session->has_begun && session->connection.was_lost;
}

static bool run(struct db *db, const char *sql, struct db_args args, struct err *err)
{
    struct session *session = session_of(db);

    /* Were BEGIN to fail, a change sent behind it would commit on its own. */
    if (session->is_in_transaction && !session->has_begun && !finish(session, NULL))
        return report(session, err);
    return (ensure_connected(session) && pg_send(&session->connection, sql, args) &&
            (session->is_in_transaction || finish(session, NULL))) ||
           report(session, err);
}

static bool await(struct db *db, struct err *err)
{
    return finish(session_of(db), NULL) || report(session_of(db), err);
}

static bool lift_limits(struct db *db, struct err *err)
{
    if (!run(db, LIFT_LIMITS, DB_NO_ARGS, err))
        return false;
    session_of(db)->connection.is_patient = session_of(db)->is_in_transaction;
    return true;
}

static bool announce(struct db *db, struct err *err)
{
    return run(db, "NOTIFY " PG_CHANNEL, DB_NO_ARGS, err);
}

/* Cursors and ranges count on the order of bytes, whatever the database's language. */
static bool define(struct db *db, const char *sql, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(SQL_MAX_LEN);
    const char *rest = sql;

    for (const char *at = strstr(rest, " TEXT"); at; at = strstr(rest, " TEXT")) {
        buf_printf(&text, "%.*s TEXT COLLATE \"C\"", (int)(at - rest), rest);
        rest = at + strlen(" TEXT");
    }
    buf_add_string(&text, rest);
    const char *statement = buf_string(&text);
    return statement ? run(db, statement, DB_NO_ARGS, err) : fail_memory(err);
}

static struct db_rows start_rows(struct session *session)
{
    struct result *result = calloc(1, sizeof(*result));

    if (result)
        result->row = -1;
    else
        pg_fail_memory(&session->connection);
    return (struct db_rows){ &session->db, result, ROWS_FAILED };
}

static struct db_rows query(struct db *db, const char *sql, struct db_args args)
{
    struct session *session = session_of(db);
    struct db_rows rows = start_rows(session);
    struct result *result = rows.statement;

    if (result && ensure_connected(session) && pg_send(&session->connection, sql, args) &&
        finish(session, &result->batch))
        rows.status = ROWS_OK;
    return rows;
}

static bool fetch(struct session *session, struct result *result, size_t count)
{
    char sql[64];

    pg_result_free(&result->batch);
    result->row = -1;
    result->asked = count;
    snprintf(sql, sizeof(sql), "FETCH %zu FROM c%u", count, result->cursor);
    return pg_send_once(&session->connection, sql) && finish(session, &result->batch);
}

static struct db_rows scan(struct db *db, const char *sql, struct db_args args)
{
    OWNED(buf_free) struct buf declare = BUF(SQL_MAX_LEN);
    struct session *session = session_of(db);

    if (!session->is_in_transaction || session->open_cursors == ~0U)
        return query(db, sql, args);

    struct db_rows rows = start_rows(session);
    struct result *result = rows.statement;
    if (!result)
        return rows;
    result->cursor = (unsigned)__builtin_ctz(~session->open_cursors);
    result->transaction = session->transaction;
    session->open_cursors |= 1U << result->cursor;
    buf_printf(&declare, "DECLARE c%u NO SCROLL CURSOR FOR %s", result->cursor, sql);
    const char *text = buf_string(&declare);
    if (!text)
        pg_fail_memory(&session->connection);
    else if (pg_send(&session->connection, text, args) && fetch(session, result, FIRST_FETCH))
        rows.status = ROWS_OK;
    return rows;
}

static bool next(struct db_rows *rows)
{
    struct result *result = rows->statement;

    if (rows->status != ROWS_OK || !result)
        return false;

    int count = PQntuples(result->batch);
    if (result->row + 1 == count && count > 0 && (size_t)count == result->asked) {
        size_t fitting = 1 + result->asked * FETCH_SIZE / PQresultMemorySize(result->batch);
        size_t most = size_min(result->asked * FETCH_GROWTH, MAX_FETCH);

        if (!fetch(session_of(rows->db), result, size_min(fitting, most))) {
            rows->status = ROWS_FAILED;
            return false;
        }
        count = PQntuples(result->batch);
    }
    if (result->row + 1 >= count)
        return false;
    result->row++;
    return true;
}

static bool rows_ok(const struct db_rows *rows, struct err *err)
{
    return rows->status == ROWS_OK || report(session_of(rows->db), err);
}

static void rows_close(struct db_rows *rows)
{
    struct session *session = session_of(rows->db);
    struct result *result = rows->statement;
    char sql[32];

    if (result->asked > 0 && result->transaction == session->transaction) {
        snprintf(sql, sizeof(sql), "CLOSE c%u", result->cursor);
        if (pg_send(&session->connection, sql, DB_NO_ARGS))
            session->open_cursors &= ~(1U << result->cursor);
    }
    PQclear(result->batch);
    free(result);
}

static size_t column_count(const struct db_rows *rows)
{
    const struct result *result = rows->statement;

    return result ? (size_t)PQnfields(result->batch) : 0;
}

static struct db_value read_column(const struct db_rows *rows, size_t column)
{
    const struct result *result = rows->statement;
    int index = (int)column;
    uint64_t wide = 0;
    uint32_t narrow = 0;

    if (column >= column_count(rows) || result->row < 0 ||
        PQgetisnull(result->batch, result->row, index))
        return (struct db_value){ .type = DB_TYPE_OTHER };

    Oid type = PQftype(result->batch, index);
    struct slice bytes = slice_make(PQgetvalue(result->batch, result->row, index),
                                    (size_t)PQgetlength(result->batch, result->row, index));
    if (type == PG_INT8 && bytes.len == sizeof(wide)) {
        memcpy(&wide, bytes.ptr, sizeof(wide));
        return DB_INT((int64_t)be64toh(wide));
    }
    if (type == PG_INT4 && bytes.len == sizeof(narrow)) {
        memcpy(&narrow, bytes.ptr, sizeof(narrow));
        return DB_INT((int32_t)be32toh(narrow));
    }
    if (type == PG_TEXT || type == PG_BYTEA)
        return type == PG_TEXT ? DB_TEXT(bytes) : DB_BYTES(bytes);
    return (struct db_value){ .type = DB_TYPE_OTHER };
}

static bool has_table(struct db *db, const char *table, bool *out, struct err *err)
{
    OWNED(db_rows_close)
    struct db_rows rows = db_query(db,
                                   "SELECT 1 FROM pg_catalog.pg_tables"
                                   " WHERE schemaname = current_schema() AND tablename = $1",
                                   DB_ARGS(DB_STRING(table)));

    *out = db_next(&rows);
    return db_rows_ok(&rows, err);
}

const struct db_driver db_postgres = {
    .open = open_session,
    .close = close_session,
    .begin = begin,
    .commit = commit,
    .rollback = rollback,
    .define = define,
    .has_table = has_table,
    .run = run,
    .query = query,
    .scan = scan,
    .next = next,
    .rows_ok = rows_ok,
    .rows_close = rows_close,
    .column_count = column_count,
    .column = read_column,
    .was_stale = was_stale,
    .await = await,
    .lift_limits = lift_limits,
    .announce = announce,
};
