/* broker/review/history.h: the secrets, scopes and grants of a period, replayed from the log. */
#pragma once
#include "broker/review/spans.h"

/* Zeroed, it is empty. */
struct history {
    struct spans secrets, scopes, grants;
};

/* Keeps the spans that meet the period. carried is the events that pruning kept. Call history_free
 * whatever the result. */
MUST_USE bool history_replay(const struct period *period, const json_t *carried,
                             struct history *out, struct err *err);
void history_free(struct history *history);

/* The last of an identity's grants of a scope, or with NULL of its role; or NULL. */
struct span *history_grant(const struct history *history, const char *identity_id,
                           const char *scope_id);

/* Sets the report's `access`, `scopes` and `secrets`. */
MUST_USE bool history_write(const struct history *history, json_t *report, struct err *err);
