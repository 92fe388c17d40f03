/* The fixture's database, on the server that $LOCUM_TEST_POSTGRES names. */
#pragma once
#include <limits.h>

#include "common/buf.h"

/* Whether this run has such a server. */
bool has_postgres(void);

/* Empties this program's own database, and gives its URL. */
void postgres_reset(char url[PATH_MAX]);

/* Runs SQL as another program would, and returns the last result's first value, or its count of
 * changed rows. It understands the little of SQLite's dialect that the tests use. */
int64_t postgres_run(const char *sql);

/* Appends every value in every table. */
void postgres_dump(struct buf *out);
