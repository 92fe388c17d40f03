/* broker/review/review.h: the access review of a period. See docs/access-review.md. */
#pragma once
#include "common/json.h"
#include "store/store.h"

struct review_options {
    int64_t since_ms, until_ms; /* since <= time < until, both above 0 */
    int64_t max_secret_age_seconds;
    size_t limit; /* of rows in each table of counts */
};

/* It only reads, and a page at a time. Caller owns *out, whatever the result. */
MUST_USE bool review_make(struct store *store, const struct review_options *options, json_t **out,
                          struct err *err);
