#include "broker/review/history.h"

#include <stdio.h>

#include "broker/document.h"
#include "common/id.h"
#include "store/anchor.h"

#define GRANT_KEY_SIZE (2 * ID_SIZE)

struct replay {
    const struct period *period;
    struct history *history;
    json_t *secret_ids, *scope_ids; /* of those that exist, by name */
    json_t *held;                   /* by identity's id: what list_holdings gave */
};

static void make_grant_key(const char *identity_id, const char *scope_id, char out[GRANT_KEY_SIZE])
{
    snprintf(out, GRANT_KEY_SIZE, "%s%s", identity_id, scope_id ? scope_id : "");
}

struct span *history_grant(const struct history *history, const char *identity_id,
                           const char *scope_id)
{
    char key[GRANT_KEY_SIZE];

    make_grant_key(identity_id, scope_id, key);
    return spans_latest(&history->grants, slice_of(key));
}

/* The thing that an event changed, or NULL if the event does not name one. */
static json_t *subject_of(const json_t *event)
{
    json_t *thing = json_object_get(event, document_has(event, "after") ? "after" : "before");

    return document_string(thing, "id") && document_string(thing, "name") ? thing : NULL;
}

static bool begin_version(struct spans *spans, json_t *definition, const json_t *event,
                          struct err *err)
{
    const char *id = document_string(definition, "id");

    return spans_begin(
        spans, id,
        json_pack("{ss ss sI sO}", "id", id, "name", document_string(definition, "name"), "version",
                  (json_int_t)document_int(definition, "version"), "definition", definition),
        event, err);
}

static bool change_version(struct replay *replay, struct spans *spans, json_t *ids, json_t *thing,
                           const json_t *event, struct err *err)
{
    const char *id = document_string(thing, "id"), *name = document_string(thing, "name");

    if (!spans_end(spans, id, time_at(event, "time"), replay->period, err))
        return false;
    if (document_has(event, "after"))
        return document_set(ids, name, json_string(id), err) &&
               begin_version(spans, thing, event, err);
    json_object_del(ids, name);
    return true;
}

/* A login gives a secret a new value and version, and its event has no definition. */
static bool log_in(struct replay *replay, const json_t *event, struct err *err)
{
    struct spans *secrets = &replay->history->secrets;
    const json_t *id = json_object_get(replay->secret_ids, document_string(event, "secret"));
    const struct span *span = spans_latest(secrets, json_slice(id));

    if (!span || document_int(event, "version") <= document_int(span->view, "version"))
        return true;
    OWNED(json_release) json_t *definition = json_copy(json_object_get(span->view, "definition"));
    return document_copy(definition, event, KEYS("version"), err) &&
           document_set(definition, "updated_at", time_to_json(time_at(event, "time")), err) &&
           spans_end(secrets, json_string_value(id), time_at(event, "time"), replay->period, err) &&
           begin_version(secrets, definition, event, err);
}

/* Identities lose a scope that is removed, with no event of their own. */
static bool withdraw_scope(struct replay *replay, const char *scope_id, int64_t time_ms,
                           struct err *err)
{
    const char *identity_id = NULL;
    json_t *held = NULL;

    json_object_foreach (replay->held, identity_id, held) {
        char key[GRANT_KEY_SIZE];

        make_grant_key(identity_id, scope_id, key);
        if (json_object_del(held, key) == 0 &&
            !spans_end(&replay->history->grants, key, time_ms, replay->period, err))
            return false;
    }
    return true;
}

static bool add_holding(json_t *held, const json_t *identity, const char *scope,
                        const char *scope_id, struct err *err)
{
    const char *id = document_string(identity, "id");
    char key[GRANT_KEY_SIZE];

    make_grant_key(id, scope_id, key);
    return document_set(held, key,
                        json_pack("{ss ss ss? ss? ss? sO*}", "identity",
                                  document_string(identity, "name"), "identity_id", id, "role",
                                  document_string(identity, "role"), "scope", scope, "scope_id",
                                  scope_id, "oidc", json_object_get(identity, "oidc")),
                        err);
}

/* What an identity holds after an event, as {KEY: the grant's view}. */
static bool list_holdings(const struct replay *replay, const json_t *event, json_t *held,
                          struct err *err)
{
    const json_t *identity = json_object_get(event, "after");
    const json_t *names = json_object_get(identity, "scopes");
    int64_t time_ms = time_at(event, "time");

    if (!json_is_object(identity) || json_is_true(json_object_get(identity, "disabled")) ||
        time_at(identity, "expires_at") <= time_ms)
        return true;
    if (!slice_is(json_slice(json_object_get(identity, "role")), "agent"))
        return add_holding(held, identity, NULL, NULL, err);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const char *id = document_string(replay->scope_ids, name);
        const struct span *scope = spans_latest(&replay->history->scopes, slice_of(id));

        /* A carried event may name a scope that has since gone, and left its name to another. */
        if (!scope || (document_int(scope->view, "seq") > document_int(event, "seq") &&
                       time_at(json_object_get(scope->view, "definition"), "created_at") > time_ms))
            continue;
        if (!add_holding(held, identity, name, id, err))
            return false;
    }
    return true;
}

/* A grant goes on through edits and new keys, unless the old key had expired. */
static bool hold(struct replay *replay, const char *key, json_t *view, bool was_held,
                 const json_t *event, struct err *err)
{
    struct spans *grants = &replay->history->grants;
    struct span *span = was_held ? spans_latest(grants, slice_of(key)) : NULL;
    int64_t time_ms = time_at(event, "time");

    if (!span || span->until_ms <= time_ms) {
        if (!spans_end(grants, key, time_ms, replay->period, err) ||
            !spans_begin(grants, key, json_incref(view), event, err))
            return false;
        span = grants->last;
    }
    span->until_ms = time_at(json_object_get(event, "after"), "expires_at");
    return true;
}

/* Under another trust, it is other workloads that hold the scope. */
static bool is_same_grant(const json_t *before, const json_t *view)
{
    const json_t *trust = json_object_get(view, "oidc");

    return before && (!trust || json_equal(json_object_get(before, "oidc"), trust));
}

static bool change_identity(struct replay *replay, const char *id, const json_t *event,
                            struct err *err)
{
    OWNED(json_release) json_t *held = json_object();
    json_t *before = json_object_get(replay->held, id), *view = NULL;
    const char *key = NULL;

    if (!held)
        return fail_memory(err);
    if (!list_holdings(replay, event, held, err))
        return false;
    json_object_foreach (before, key, view) {
        if (!is_same_grant(json_object_get(held, key), view) &&
            !spans_end(&replay->history->grants, key, time_at(event, "time"), replay->period, err))
            return false;
    }
    json_object_foreach (held, key, view) {
        if (!hold(replay, key, view, is_same_grant(json_object_get(before, key), view), event, err))
            return false;
    }
    if (json_object_size(held) > 0)
        return document_set(replay->held, id, json_incref(held), err);
    json_object_del(replay->held, id);
    return true;
}

static bool is_of(const json_t *event, const char *type_prefix)
{
    return slice_starts(json_slice(json_object_get(event, "type")), slice_of(type_prefix));
}

static bool apply(void *context, json_t *event, struct err *err)
{
    struct replay *replay = context;
    struct history *history = replay->history;
    json_t *thing = subject_of(event);
    const char *id = document_string(thing, "id");
    int64_t time_ms = time_at(event, "time");

    if (time_ms >= replay->period->until_ms)
        return true;
    if (is_of(event, "secret.logged_in"))
        return log_in(replay, event, err);
    if (!thing)
        return true;
    if (is_of(event, "identity."))
        return change_identity(replay, id, event, err);
    if (is_of(event, "secret."))
        return change_version(replay, &history->secrets, replay->secret_ids, thing, event, err);
    return change_version(replay, &history->scopes, replay->scope_ids, thing, event, err) &&
           (document_has(event, "after") || withdraw_scope(replay, id, time_ms, err));
}

/* Only each thing's last event is carried, so a scope's may follow that of an identity with it. */
static bool apply_carried(struct replay *replay, const json_t *events, bool identities,
                          struct err *err)
{
    for (size_t i = 0; i < json_array_size(events); i++) {
        json_t *event = json_array_get(events, i);

        if (is_of(event, "identity.") == identities && !apply(replay, event, err))
            return false;
    }
    return true;
}

/* Grants that are still held may have lapsed with their keys, before the period or in it. */
static bool settle_grants(struct replay *replay, struct err *err)
{
    struct spans *grants = &replay->history->grants;
    const char *identity_id = NULL, *key = NULL;
    json_t *held = NULL, *view = NULL;

    json_object_foreach (replay->held, identity_id, held) {
        json_object_foreach (held, key, view) {
            struct span *span = spans_latest(grants, slice_of(key));

            if (span && span->until_ms >= replay->period->until_ms)
                span->until_ms = TIME_NEVER;
            if (!spans_end(grants, key, TIME_NEVER, replay->period, err))
                return false;
        }
    }
    return true;
}

bool history_replay(const struct period *period, const json_t *carried, struct history *out,
                    struct err *err)
{
    OWNED(json_release) json_t *secret_ids = json_object();
    OWNED(json_release) json_t *scope_ids = json_object();
    OWNED(json_release) json_t *held = json_object();
    struct replay replay = { period, out, secret_ids, scope_ids, held };
    const struct audit_query changes = { .types = DEFINING_EVENTS };

    if (!secret_ids || !scope_ids || !held)
        return fail_memory(err);
    return apply_carried(&replay, carried, false, err) &&
           apply_carried(&replay, carried, true, err) &&
           period_scan_events(period, changes, apply, &replay, err) && settle_grants(&replay, err);
}

void history_free(struct history *history)
{
    spans_free(&history->secrets);
    spans_free(&history->scopes);
    spans_free(&history->grants);
}

bool history_write(const struct history *history, json_t *report, struct err *err)
{
    return spans_write(&history->grants, report, "access", err) &&
           spans_write(&history->scopes, report, "scopes", err) &&
           spans_write(&history->secrets, report, "secrets", err);
}
