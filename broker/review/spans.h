/* broker/review/spans.h: things that were so for a time, kept if that time meets a period. */
#pragma once
#include "broker/review/period.h"
#include "common/map.h"

/* One version of a secret or scope, or an identity's unbroken hold on a scope or role. */
struct span {
    json_t *view;              /* as the report shows it, but for what follows */
    int64_t from_ms, until_ms; /* TIME_NEVER: it outlasts the period */
    int64_t tokens, requests;
    size_t size;          /* of view, as text */
    struct span *earlier; /* with the same key */
    struct span *previous, *next;
};

/* Spans in the order in which they began. Zeroed, it is empty. */
struct spans {
    struct span *first, *last;
    struct map latest; /* by id; for grants, by the identity's id and then the scope's */
    size_t size;
};

/* Adds spans->last, from the event's time on. Takes view, and reads NULL as a lack of memory. */
MUST_USE bool spans_begin(struct spans *spans, const char *key, json_t *view, const json_t *event,
                          struct err *err);

/* Ends the latest span with that key, if there is one. It is forgotten unless it meets the period,
 * so memory does not grow with the age of the log. */
MUST_USE bool spans_end(struct spans *spans, const char *key, int64_t time_ms,
                        const struct period *period, struct err *err);

/* The last span with that key, or NULL. */
struct span *spans_latest(const struct spans *spans, struct slice key);

/* Of latest and those before it, the one in force at that time, or else the first. */
struct span *span_at(struct span *latest, int64_t time_ms);

/* A member of a secret's or scope's definition, or NULL. */
json_t *span_defines(const struct span *span, const char *key);

/* Sets report[name] to their views, in order of name and then of age. */
MUST_USE bool spans_write(const struct spans *spans, json_t *report, const char *name,
                          struct err *err);

void spans_free(struct spans *spans);
