/* store/db_driver.h: what each kind of database gives store/db.c. store/db.h has the meanings. */
#pragma once
#include "store/db.h"

#define SQL_MAX_LEN (4 * KIB)

/* The first member of a driver's own structure. */
struct db {
    const struct db_driver *driver;
    enum db_mode mode;
    uint64_t traces;
};

struct db_driver {
    /* Sets *out, if there is anything to close, whatever the result. */
    bool (*open)(const char *location, enum db_mode mode, struct db **out, struct err *err);
    void (*close)(struct db *db);

    bool (*begin)(struct db *db, struct err *err);
    bool (*commit)(struct db *db, struct err *err);
    void (*rollback)(struct db *db);

    bool (*define)(struct db *db, const char *sql, struct err *err);
    bool (*has_table)(struct db *db, const char *table, bool *out, struct err *err);
    bool (*run)(struct db *db, const char *sql, struct db_args args, struct err *err);

    struct db_rows (*query)(struct db *db, const char *sql, struct db_args args);
    struct db_rows (*scan)(struct db *db, const char *sql, struct db_args args);
    bool (*next)(struct db_rows *rows);
    bool (*rows_ok)(const struct db_rows *rows, struct err *err);
    void (*rows_close)(struct db_rows *rows);
    size_t (*column_count)(const struct db_rows *rows);
    struct db_value (*column)(const struct db_rows *rows, size_t column);

    /* NULL where there is no server. */
    bool (*was_stale)(const struct db *db);
    bool (*await)(struct db *db, struct err *err);
    bool (*lift_limits)(struct db *db, struct err *err);
    bool (*announce)(struct db *db, struct err *err);
};

extern const struct db_driver db_sqlite, db_postgres;
