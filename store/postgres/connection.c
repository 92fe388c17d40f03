#include "store/postgres/connection.h"

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/encoding.h"
#include "store/db_driver.h"
#include "store/postgres/url.h"
#include "store/store.h"

#define ANSWER_TIMEOUT_MS (10 * SECOND_MS) /* above the server's own limits, which say more */
#define POLL_MS 50 /* libpq can leave part of a large TLS record where poll does not see it */
#define MAX_UNANSWERED 64
#define MAX_PARAMETERS 256
#define NAME_SIZE 24

/* What the URL's `options` set is left alone. Every query has an index, which a plan made while
 * its table was small must not pass over. */
#define SETTINGS(idle_timeout)                                                                     \
    "SELECT set_config(name, wanted, false) FROM pg_catalog.pg_settings JOIN (VALUES"              \
    " ('idle_in_transaction_session_timeout', '" idle_timeout "'), ('idle_session_timeout', '0')," \
    " ('lock_timeout', '6s'), ('statement_timeout', '8s'), ('tcp_user_timeout', '4s'),"            \
    " ('tcp_keepalives_idle', '2'), ('tcp_keepalives_interval', '1'),"                             \
    " ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'), ('jit', 'off')"                     \
    ") AS locum (name, wanted) USING (name) WHERE source <> 'client'"

#define MAKE_DURABLE                                                                               \
    "SELECT set_config('synchronous_commit', 'on', false)"                                         \
    " WHERE current_setting('synchronous_commit') = 'off'"

void pg_result_free(PGresult **result)
{
    PQclear(*result);
    *result = NULL;
}

void pg_disconnect(struct pg_connection *connection)
{
    PQfinish(connection->handle);
    connection->handle = NULL;
    map_free(&connection->statements, free);
    connection->unanswered = 0;
}

static bool fail_unavailable(struct pg_connection *connection, const char *what, const char *cause)
{
    OWNED(buf_free) struct buf causes = BUF(4 * KIB);
    struct err *err = &connection->failure;

    /* libpq has a line for each host that it tried, and indented lines of advice. */
    for (struct slice rest = slice_head(slice_of(cause), KIB); rest.len > 0;) {
        struct slice line = slice_take_until(&rest, '\n');
        if (line.len > 0 && line.ptr[0] != '\t')
            buf_printf(&causes, "%s%.*s", causes.len ? "; " : "", SLICE_ARG(line));
    }
    err_set(err, &ERR_STORE_UNAVAILABLE, "%s: %.*s", what, SLICE_ARG(buf_slice(&causes)));
    err_set_hint(err, "Check PostgreSQL, the network to it and store.url, then try again.");
    err->retry_after_seconds = 1;
    pg_disconnect(connection);
    return false;
}

bool pg_fail_lost(struct pg_connection *connection)
{
    connection->was_lost = true;
    return fail_unavailable(connection, "the connection to PostgreSQL was lost",
                            PQerrorMessage(connection->handle));
}

bool pg_fail_memory(struct pg_connection *connection)
{
    pg_disconnect(connection);
    return fail_memory(&connection->failure);
}

static const char *field_of(const PGresult *result, int field)
{
    const char *text = PQresultErrorField(result, field);

    return text ? text : "";
}

/* Only the primary message is kept: the details quote rows. */
static bool fail_result(struct pg_connection *connection, const PGresult *result)
{
    struct slice state = slice_of(field_of(result, PG_DIAG_SQLSTATE));
    const char *cause = field_of(result, PG_DIAG_MESSAGE_PRIMARY);
    bool was_idle = slice_is(state, "25P03");

    if (state.len == 0)
        return pg_fail_lost(connection);
    connection->was_lost = strcmp(field_of(result, PG_DIAG_SEVERITY_NONLOCALIZED), "ERROR") != 0;
    connection->was_refused = !connection->was_lost || was_idle;
    if (connection->was_lost)
        return fail_unavailable(connection, "PostgreSQL ended the connection", cause);
    if (slice_is(state, "55P03"))
        return fail_unavailable(connection, "another writer is holding the store", cause);
    /* Out of resources, interrupted, or made read-only. */
    if (slice_starts(state, S("53")) || slice_starts(state, S("57")) || slice_is(state, "25006"))
        return fail_unavailable(connection, "PostgreSQL cannot do the work now", cause);

    err_set(&connection->failure, &ERR_INTERNAL, "the store's database failed: %s", cause);
    if (slice_is(state, "42501") || slice_is(state, "3F000"))
        err_set_hint(&connection->failure, "Make Locum's role the owner of the database.");
    pg_disconnect(connection);
    return false;
}

/* Reads while it writes, or both sides could wait with full buffers. */
static bool await_answer(struct pg_connection *connection)
{
    int64_t deadline_ms = clock_steady_ms() + ANSWER_TIMEOUT_MS;

    for (bool is_late = false;;) {
        int unsent = PQflush(connection->handle);
        if (!PQisBusy(connection->handle))
            return true;
        if (unsent < 0)
            return pg_fail_lost(connection);

        struct pollfd ready = { PQsocket(connection->handle), unsent ? POLLIN | POLLOUT : POLLIN,
                                0 };
        int count = poll(&ready, 1, POLL_MS);
        if (count == 0 && is_late)
            return fail_unavailable(connection, "PostgreSQL does not answer", "timed out");
        if ((count < 0 && errno != EINTR) || !PQconsumeInput(connection->handle))
            return pg_fail_lost(connection);
        is_late = !connection->is_patient && clock_steady_ms() >= deadline_ms;
    }
}

bool pg_finish(struct pg_connection *connection, PGresult **last)
{
    OWNED(pg_result_free) PGresult *kept = NULL;

    if (!connection->handle)
        return false;
    while (connection->unanswered > 0) {
        if (!await_answer(connection))
            return false;

        OWNED(pg_result_free) PGresult *result = PQgetResult(connection->handle);
        if (!result && PQstatus(connection->handle) != CONNECTION_OK)
            return pg_fail_lost(connection);
        if (!result)
            continue;
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_PIPELINE_SYNC) {
            connection->unanswered--;
        } else if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) {
            PQclear(kept);
            kept = result;
            result = NULL;
        } else {
            return fail_result(connection, result);
        }
    }
    if (last) {
        *last = kept;
        kept = NULL;
    }
    return true;
}

/* Each statement has its own Sync: only after one does the server time an idle transaction. */
static bool dispatch(struct pg_connection *connection, int was_queued)
{
    if (!was_queued || !PQpipelineSync(connection->handle))
        return pg_fail_lost(connection);
    connection->unanswered++;
    return true;
}

bool pg_send_once(struct pg_connection *connection, const char *sql)
{
    return connection->handle && dispatch(connection, PQsendQueryParams(connection->handle, sql, 0,
                                                                        NULL, NULL, NULL, NULL, 1));
}

struct parameters {
    int count;
    Oid types[MAX_PARAMETERS];
    const char *values[MAX_PARAMETERS];
    int lengths[MAX_PARAMETERS], formats[MAX_PARAMETERS];
    uint64_t numbers[MAX_PARAMETERS];
};

static bool is_text(struct slice bytes)
{
    return slice_find(bytes, '\0') == bytes.len && utf8_is_valid(bytes);
}

/* What PostgreSQL would refuse as text goes as NULL, which equals nothing and fits no column. */
static bool encode(struct db_args args, struct parameters *out)
{
    if (args.count > MAX_PARAMETERS)
        return false;
    out->count = (int)args.count;
    for (size_t i = 0; i < args.count; i++) {
        struct db_value value = args.values[i];

        out->types[i] = value.type == DB_TYPE_INT     ? PG_INT8
                        : value.type == DB_TYPE_TEXT  ? PG_TEXT
                        : value.type == DB_TYPE_BYTES ? PG_BYTEA
                                                      : 0;
        if (value.type == DB_TYPE_INT) {
            out->numbers[i] = htobe64((uint64_t)value.number);
            value.bytes = slice_make(&out->numbers[i], sizeof(out->numbers[i]));
        }
        if (value.bytes.len > INT_MAX)
            return false;
        bool is_null = !out->types[i] || (value.type == DB_TYPE_TEXT && !is_text(value.bytes));
        out->values[i] = is_null ? NULL : value.bytes.ptr ? (const char *)value.bytes.ptr : "";
        out->lengths[i] = (int)value.bytes.len;
        out->formats[i] = 1;
    }
    return true;
}

static bool prepare(struct pg_connection *connection, const char *sql,
                    const struct parameters *parameters, const char **out)
{
    OWNED(buf_free) struct buf key = BUF(SQL_MAX_LEN + sizeof(parameters->types));

    buf_add_string(&key, sql);
    buf_add(&key, slice_make(parameters->types, (size_t)parameters->count * sizeof(Oid)));
    if (!buf_ok(&key))
        return pg_fail_memory(connection);
    *out = map_get(&connection->statements, buf_slice(&key));
    if (*out)
        return true;

    char *name = malloc(NAME_SIZE);
    if (!name || !map_add(&connection->statements, buf_slice(&key), name)) {
        free(name);
        return pg_fail_memory(connection);
    }
    snprintf(name, NAME_SIZE, "s%zu", connection->statements.count);
    *out = name;
    return PQsendPrepare(connection->handle, name, sql, parameters->count, parameters->types) ||
           pg_fail_lost(connection);
}

bool pg_send(struct pg_connection *connection, const char *sql, struct db_args args)
{
    struct parameters parameters;
    const char *name = NULL;

    if (!connection->handle ||
        (connection->unanswered >= MAX_UNANSWERED && !pg_finish(connection, NULL)))
        return false;
    if (!encode(args, &parameters)) {
        pg_disconnect(connection);
        return fail(&connection->failure, &ERR_INTERNAL, "a statement is too large");
    }
    return prepare(connection, sql, &parameters, &name) &&
           dispatch(connection, PQsendQueryPrepared(connection->handle, name, parameters.count,
                                                    parameters.values, parameters.lengths,
                                                    parameters.formats, 1));
}

/* libpq would print them, unescaped, to standard error. */
static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

static PGconn *dial(const char *url)
{
    /* The URL overrides those before it, and not those after. */
    const char *const options[][2] = {
        { "fallback_application_name", "locum" },
        { "connect_timeout", "3" },
        { "tcp_user_timeout", "4000" },
        { "keepalives_idle", "2" },
        { "keepalives_interval", "1" },
        { "dbname", url },
        { "client_encoding", "UTF8" },
        { "target_session_attrs", "read-write" }, /* a standby may not know of a revocation yet */
    };
    const char *keywords[COUNT(options) + 1] = { 0 }, *values[COUNT(options) + 1] = { 0 };

    for (size_t i = 0; i < COUNT(options); i++) {
        keywords[i] = options[i][0];
        values[i] = options[i][1];
    }
    return PQconnectdbParams(keywords, values, true);
}

static bool check_encoding(struct pg_connection *connection)
{
    const char *encoding = PQparameterStatus(connection->handle, "server_encoding");

    if (encoding && strcmp(encoding, "UTF8") == 0)
        return true;
    err_set(&connection->failure, &ERR_INVALID, "the database's encoding is %s, not UTF8",
            encoding ? encoding : "unknown");
    pg_disconnect(connection);
    return fail_hint(&connection->failure, "Make it with `createdb -E UTF8 -T template0`.");
}

bool pg_connect(struct pg_connection *connection, const char *url, enum db_mode mode)
{
    OWNED(buf_free) struct buf name = BUF(PATH_MAX);

    pg_disconnect(connection);
    *connection = (struct pg_connection){ 0 };
    if (!pg_url_describe(url, &name, &connection->failure))
        return false;
    connection->handle = dial(url);
    if (!connection->handle)
        return pg_fail_memory(connection);
    if (PQstatus(connection->handle) != CONNECTION_OK)
        return fail_unavailable(connection, "cannot use PostgreSQL",
                                PQerrorMessage(connection->handle));
    PQsetNoticeProcessor(connection->handle, ignore_notice, NULL);
    if (PQsetnonblocking(connection->handle, 1) != 0 || !PQenterPipelineMode(connection->handle))
        return pg_fail_lost(connection);
    /* An idle writer holds up every broker; an idle reader only holds up vacuuming. */
    return check_encoding(connection) &&
           pg_send_once(connection, mode == DB_WRITE ? SETTINGS("3s") : SETTINGS("60s")) &&
           pg_send_once(connection, MAKE_DURABLE) && pg_finish(connection, NULL);
}
