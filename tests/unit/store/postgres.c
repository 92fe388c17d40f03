#include "tests/unit/store/postgres.h"

#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/unit/store/fixture.h"

/* An order that is not that of bytes, as most databases have. */
#define IN_ENGLISH " TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"
#define HAS_ICU "SELECT 1 FROM pg_collation WHERE collname = 'en-US-x-icu'"

static const char sqlite_dialect[] =
    "CREATE SCHEMA sqlite; SET search_path = sqlite; CREATE DOMAIN blob AS bytea;"
    "CREATE FUNCTION zeroblob(int) RETURNS bytea RETURN decode(repeat('00', $1), 'hex');"
    "CREATE FUNCTION instr(bytea, bytea) RETURNS int RETURN position($2 IN $1);"
    "CREATE FUNCTION replace(bytea, text, text) RETURNS bytea"
    " RETURN convert_to(replace(convert_from($1, 'UTF8'), $2, $3), 'UTF8');"
    "CREATE FUNCTION json_remove(text, text) RETURNS text RETURN ($1::jsonb - substr($2, 3))::text;"
    "CREATE FUNCTION json_set(text, text, text) RETURNS text"
    " RETURN ($1::jsonb || jsonb_build_object(substr($2, 3), $3))::text;"
    "SET search_path = public, sqlite; SET client_min_messages = error";

static PGconn *own;
static char own_url[PATH_MAX];

bool has_postgres(void)
{
    return getenv("LOCUM_TEST_POSTGRES") != NULL;
}

static int64_t run_on(PGconn *connection, const char *sql)
{
    PGresult *result = PQexec(connection, sql);
    ExecStatusType status = PQresultStatus(result);

    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK)
        assert_string_equal(PQerrorMessage(connection), sql);
    int64_t number =
        strtoll(PQntuples(result) > 0 ? PQgetvalue(result, 0, 0) : PQcmdTuples(result), NULL, 10);
    PQclear(result);
    return number;
}

static void make_database(void)
{
    const char *server = getenv("LOCUM_TEST_POSTGRES");
    PGconn *connection = PQconnectdb(server);
    char sql[256];

    bool has_icu = run_on(connection, HAS_ICU) && PQserverVersion(connection) >= 150000;
    snprintf(sql, sizeof(sql), "CREATE DATABASE unit_%d%s", getpid(), has_icu ? IN_ENGLISH : "");
    run_on(connection, sql);
    snprintf(own_url, sizeof(own_url), "postgresql://%s:%s@%s:%s/unit_%d", PQuser(connection),
             PQpass(connection), PQhost(connection), PQport(connection), getpid());
    PQfinish(connection);
    own = PQconnectdb(own_url);
    run_on(own, sqlite_dialect);
}

void postgres_reset(char url[PATH_MAX])
{
    if (!own)
        make_database();
    run_on(own, "DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    memcpy(url, own_url, PATH_MAX);
}

int64_t postgres_run(const char *sql)
{
    OWNED(buf_free) struct buf text = BUF(MIB);

    for (const char *at = strstr(sql, " x'"); at; at = strstr(sql, " x'")) {
        buf_printf(&text, "%.*s '\\x", (int)(at - sql), sql);
        sql = at + strlen(" x'");
    }
    buf_add_string(&text, sql);
    return run_on(own, buf_string(&text));
}

void postgres_dump(struct buf *out)
{
    PGresult *tables = PQexec(own, "SELECT 'TABLE ' || tablename FROM pg_tables"
                                   " WHERE schemaname = 'public' ORDER BY 1");

    assert_true(PQntuples(tables) > 0);
    for (int table = 0; table < PQntuples(tables); table++) {
        PGresult *rows =
            PQexecParams(own, PQgetvalue(tables, table, 0), 0, NULL, NULL, NULL, NULL, 1);

        assert_int_equal(PQresultStatus(rows), PGRES_TUPLES_OK);
        for (int row = 0; row < PQntuples(rows); row++) {
            for (int i = 0; i < PQnfields(rows); i++)
                buf_add(out,
                        slice_make(PQgetvalue(rows, row, i), (size_t)PQgetlength(rows, row, i)));
        }
        PQclear(rows);
    }
    PQclear(tables);
}
