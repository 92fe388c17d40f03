/* store/db.h: the little that the store asks of a database. One thread at a time for each db.
 *
 * SQL is written in what SQLite and PostgreSQL share, with parameters $1, $2 and so on.
 * No column is NULL. Text sorts by its bytes; on PostgreSQL, text that has NUL or is not UTF-8
 * matches nothing and cannot be stored. */
#pragma once
#include "store/store.h"

struct db;

enum db_mode {
    DB_WRITE,   /* every commit is durable */
    DB_READ,    /* beside a writer, which it never holds up */
    DB_INSPECT, /* reads a database that nobody is writing, and changes no file */
};

/* The numbers are part of every MAC. */
enum db_type {
    DB_TYPE_OTHER = 0,
    DB_TYPE_INT = 1,
    DB_TYPE_TEXT = 2,
    DB_TYPE_BYTES = 3,
};

struct db_value {
    enum db_type type;
    int64_t number;
    struct slice bytes;
};

/* The bytes of its values are borrowed until the statement has ended. */
struct db_args {
    const struct db_value *values;
    size_t count;
};

#define DB_INT(value) ((struct db_value){ .type = DB_TYPE_INT, .number = (value) })
#define DB_TEXT(slice) ((struct db_value){ .type = DB_TYPE_TEXT, .bytes = (slice) })
#define DB_STRING(string) DB_TEXT(slice_of(string))
#define DB_BYTES(slice) ((struct db_value){ .type = DB_TYPE_BYTES, .bytes = (slice) })
#define DB_ARRAY(array) DB_BYTES(slice_make(array, sizeof(array)))

#define DB_ARGS(...)                                                                               \
    ((struct db_args){ (const struct db_value[]){ __VA_ARGS__ },                                   \
                       COUNT(((const struct db_value[]){ __VA_ARGS__ })) })
#define DB_NO_ARGS ((struct db_args){ NULL, 0 })

/* Follows a CREATE TABLE whose rows are best kept in the order of their key. */
#define DB_CLUSTERED " /* clustered */"

/* A location is a PostgreSQL URL, or else the path of a SQLite file. */
bool db_is_url(const char *location);

/* The file must exist; an empty one is an empty database. Caller owns *out. */
MUST_USE bool db_open(const char *location, enum db_mode mode, struct db **out, struct err *err);
void db_close(struct db **db);
/* Whether each query costs a round trip. */
bool db_is_remote(const struct db *db);

/* A reader's snapshot starts with its first query. A writer has the database to itself from then,
 * among all processes. Once a statement has failed, the transaction can only be rolled back. */
MUST_USE bool db_begin(struct db *db, struct err *err);
MUST_USE bool db_commit(struct db *db, struct err *err);
void db_rollback(struct db *db);

/* Whether the transaction failed as it began, on a connection that had died while it was idle. */
bool db_was_stale(const struct db *db);
/* A server ends a transaction that is slow or idle for seconds. This one may take minutes. */
MUST_USE bool db_lift_limits(struct db *db, struct err *err);
/* If the transaction commits, wakes every store_watch on the database. */
MUST_USE bool db_announce(struct db *db, struct err *err);

/* One CREATE or ALTER statement. */
MUST_USE bool db_define(struct db *db, const char *sql, struct err *err);
/* False also for a file that is no database. */
MUST_USE bool db_has_table(struct db *db, const char *table, bool *out, struct err *err);

/* In a transaction it may not wait for the answer: a later call then fails, the commit at last. */
MUST_USE bool db_run(struct db *db, const char *sql, struct db_args args, struct err *err);
/* Waits for those answers, so that a failure is known to be theirs. */
MUST_USE bool db_await(struct db *db, struct err *err);
/* Rises with each db_run and each failure. While it stands still, there is nothing to undo. */
uint64_t db_traces(const struct db *db);

/* A failure is sticky: db_next is then false, so check db_rows_ok once it has been. */
struct db_rows {
    struct db *db;
    void *statement;
    int status;
};

/* Statements are prepared once, so close the rows before running the same SQL again. */
MUST_USE struct db_rows db_query(struct db *db, const char *sql, struct db_args args);
/* The same, for rows that may be too many to hold at once. In a transaction. */
MUST_USE struct db_rows db_scan(struct db *db, const char *sql, struct db_args args);
MUST_USE bool db_next(struct db_rows *rows);
MUST_USE bool db_rows_ok(const struct db_rows *rows, struct err *err);
/* For OWNED. Safe to repeat. */
void db_rows_close(struct db_rows *rows);

size_t db_column_count(const struct db_rows *rows);
/* Of the current row. Bytes are valid until the next one. */
struct db_value db_column(const struct db_rows *rows, size_t column);
/* -1 for anything but an integer. */
int64_t db_int(const struct db_rows *rows, size_t column);
struct slice db_bytes(const struct db_rows *rows, size_t column);
/* False unless the column has exactly that many bytes. */
bool db_copy_bytes(const struct db_rows *rows, size_t column, uint8_t *out, size_t size);

/* The rest is for SQLite alone. */

/* Copies one snapshot into an empty file. Not inside a transaction. */
MUST_USE bool db_snapshot(struct db *db, const char *path, struct err *err);

/* Checks the database's own structure. */
MUST_USE bool db_check(struct db *db, struct err *err);

/* See store_use_reserve. */
void db_use_reserve(struct db *db, enum store_reserve share);

/* Moves the log into the file and empties it, which erases old versions of rows.
 * Fails if a reader still needs them. Does nothing on PostgreSQL. */
MUST_USE bool db_flush_log(struct db *db, struct err *err);

/* Frees the pages that it has cached. Does nothing on PostgreSQL. */
void db_shrink(struct db *db);

/* Removes a closed database's file, and any that the database keeps beside it. */
void db_remove_files(const char *path);
/* Whether any of those is there. */
bool db_files_exist(const char *path);
