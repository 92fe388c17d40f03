/* store/staging.h: a database built under a temporary name, so that none is seen half made. */
#pragma once
#include <limits.h>

#include "common/err.h"

/* Zeroed, there is no file. */
struct staging {
    char path[PATH_MAX];
};

/* Makes an empty file (0600) beside target. */
MUST_USE bool staging_create(const char *target, struct staging *out, struct err *err);

/* Syncs the file and gives it the name target. ERR_CONFLICT if that is taken. */
MUST_USE bool staging_publish(struct staging *staging, const char *target, struct err *err);

/* For OWNED: removes the temporary name. */
void staging_discard(struct staging *staging);

/* Fails with ERR_CONFLICT if anything is at path. */
MUST_USE bool staging_check_free(const char *path, struct err *err);

/* Removes what killed processes left for target. The caller keeps out any that could be at work. */
void staging_sweep(const char *target);
