/* store/copy.h: copying rows between two databases of one format, whichever their drivers.
 * Each is used inside the caller's transaction. */
#pragma once
#include "store/db.h"

/* These replace what `to` has. */
MUST_USE bool copy_table(struct db *to, struct db *from, const char *table, struct err *err);
MUST_USE bool copy_all_tables(struct db *to, struct db *from, struct err *err);

/* Reads both, and fails unless every table has the same rows in each. *rows is how many. */
MUST_USE bool copy_verify(struct db *copy, struct db *original, int64_t *rows, struct err *err);
