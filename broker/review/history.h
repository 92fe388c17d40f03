/* broker/review/history.h: the secrets, scopes and grants of a period, replayed from the log. */
#pragma once
#include "broker/review/period.h"
#include "common/map.h"

/* One version of a secret or scope, or an identity's unbroken hold on a scope or role. */
struct span {
    json_t *view;              /* as the report shows it, but for what follows */
    int64_t from_ms, until_ms; /* TIME_NEVER: it outlasts the period */
    int64_t tokens, requests;
    size_t size;
    struct span *earlier; /* with the same key */
    struct span *previous, *next;
};

/* Spans in the order in which they began. */
struct spans {
    struct span *first, *last;
    struct map latest; /* by id; for grants, by the identity's id and then the scope's */
};

/* Zeroed, it is empty. */
struct history {
    struct spans secrets, scopes, grants;
};

/* Keeps the spans that meet the period. carried is the events that pruning kept. Call history_free
 * whatever the result. */
MUST_USE bool history_replay(const struct period *period, const json_t *carried,
                             struct history *out, struct err *err);
void history_free(struct history *history);

/* The last span of a secret or scope, or NULL. */
struct span *spans_latest(const struct spans *spans, struct slice id);

/* The last of an identity's grants of a scope, or with NULL of its role; or NULL. */
struct span *history_grant(const struct history *history, const char *identity_id,
                           const char *scope_id);

/* Of latest and those before it, the one in force at that time, or else the first. */
struct span *span_at(struct span *latest, int64_t time_ms);

/* A member of a secret's or scope's definition, or NULL. */
json_t *span_defines(const struct span *span, const char *key);

/* Sets the report's `access`, `scopes` and `secrets`. */
MUST_USE bool history_write(const struct history *history, json_t *report, struct err *err);
