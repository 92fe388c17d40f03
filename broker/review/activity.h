/* broker/review/activity.h: one pass over a period's tokens, requests, refusals and approvals. */
#pragma once
#include "broker/review/usage.h"

struct activity {
    const struct period *period; /* borrowed */
    char unreadable_id[ID_SIZE]; /* of the first token that should have a row to read, or empty */
    struct holders holders;
    struct usage usage;
    struct tally requests, refused_requests, refused_tokens, approvals;
};

/* Adds the counts to history's spans too. Call activity_free on a zeroed one whatever the result.
 */
MUST_USE bool activity_read(const struct period *period, struct history *history,
                            struct activity *out, struct err *err);
void activity_free(struct activity *activity);

/* Sets the report's `tokens`, `requests`, `refusals`, `approvals` and `unused`. */
MUST_USE bool activity_write(const struct activity *activity, size_t limit, json_t *report,
                             struct err *err);
