/* store/postgres/url.h: a database's URL, which may hold a password. */
#pragma once
#include "common/err.h"

/* Checks url, and appends the form of it that may be shown. An error quotes no part of it. */
MUST_USE bool pg_url_describe(const char *url, struct buf *out, struct err *err);
