/* store/migrate.h: moving a store from its file to PostgreSQL. See docs/brokers.md. */
#pragma once
#include <limits.h>

#include "common/audit/verdict.h"
#include "store/store.h"

struct store_migrated {
    char old_file[PATH_MAX];  /* the file's new name, which no broker opens */
    int64_t rows;             /* 0 if an interrupted call had copied them */
    struct audit_verdict log; /* a broken log moves as it is */
};

/* Copies every table into an empty database in one transaction, compares the two, records
 * store.migrated and retires the file. The caller keeps brokers from opening that.
 * After a crash or a failure, call it again. */
MUST_USE bool store_migrate(const char *path, const char *url, const struct unlock *unlock,
                            const struct store_actor *actor, struct store_migrated *out,
                            struct err *err);

/* Before making a new store, at path or in a database: fails if path's own has been moved, or is
 * half way, since the new one would silently stand in for it. */
MUST_USE bool store_check_not_migrated(const char *path, struct err *err);
