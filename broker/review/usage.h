/* broker/review/usage.h: which of a period's rights were used, and the list of those that were not.
 */
#pragma once
#include "broker/review/history.h"
#include "broker/review/holders.h"

struct usage {
    struct history *history; /* borrowed; its spans get the counts */
    json_t *rules;           /* {SCOPE_ID: {RULE: whether it was used}} */
    json_t *behind_children; /* {SCOPE_ID: true}: a child's request passed it by an unnamed rule */
    json_t *won;             /* {TOKEN_ID: {RULE: its item}}, until it is used */
    size_t won_count;
};

/* An allowed request. Its texts are decoded. */
struct use {
    int64_t time_ms, scope_version, secret_version;
    struct slice token_id, scope_id, secret_id, rule;
};

/* Call usage_free whatever the result. */
MUST_USE bool usage_init(struct usage *usage, struct history *history, struct err *err);
void usage_free(struct usage *usage);

void usage_note_token(struct usage *usage, const struct holder *holder);
MUST_USE bool usage_note_request(struct usage *usage, const struct holder *holder,
                                 const struct use *use, struct err *err);

/* For the events token.granted. Its context is a struct usage. */
event_visit usage_note_won;

/* Sets the report's `unused`. */
MUST_USE bool usage_write(const struct usage *usage, json_t *report, struct err *err);
