/* store/postgres/connection.h: one session with PostgreSQL, on which every wait is bounded.
 *
 * Statements are sent without waiting, and pg_finish collects their answers. Any failure closes the
 * connection, which rolls back and frees the writer's lock, and leaves its cause in `failure`. */
#pragma once
#include <libpq-fe.h>

#include "common/map.h"
#include "store/db.h"

#define PG_CHANNEL "locum"

/* The numbers of PostgreSQL's own types, which never change. */
enum {
    PG_BYTEA = 17,
    PG_INT8 = 20,
    PG_INT4 = 23,
    PG_TEXT = 25,
};

/* Zeroed, it is closed. */
struct pg_connection {
    PGconn *handle;
    struct map statements; /* the names of those prepared, by their SQL and types */
    size_t unanswered;
    bool is_patient; /* waits for as long as the network is up */

    struct err failure;
    bool was_refused; /* the server said no, so the transaction has certainly not committed */
    bool was_lost;    /* it had broken, as opposed to falling silent */
};

MUST_USE bool pg_connect(struct pg_connection *connection, const char *url, enum db_mode mode);
void pg_disconnect(struct pg_connection *connection);

/* Prepares sql, the first time. */
MUST_USE bool pg_send(struct pg_connection *connection, const char *sql, struct db_args args);
MUST_USE bool pg_send_once(struct pg_connection *connection, const char *sql);

/* Waits for all that was sent. Caller owns *last, the last answer, in binary; last may be NULL. */
MUST_USE bool pg_finish(struct pg_connection *connection, PGresult **last);

/* Closes it for a cause that libpq has, or for want of memory. Always false. */
bool pg_fail_lost(struct pg_connection *connection);
bool pg_fail_memory(struct pg_connection *connection);

/* For OWNED. */
void pg_result_free(PGresult **result);
