#include "broker/review/usage.h"

#include "broker/document.h"

#define UNUSED_MAX 100000

static json_t *member(const json_t *object, struct slice key)
{
    return key.len ? json_object_getn(object, (const char *)key.ptr, key.len) : NULL;
}

/* Adds the object if need be. NULL without memory. */
static json_t *object_at(json_t *parent, const char *key)
{
    if (!json_object_get(parent, key) && json_object_set_new(parent, key, json_object()) != 0)
        return NULL;
    return json_object_get(parent, key);
}

/* Not `approve` rules: without one, what it holds might go through freely. */
static bool add_rules(json_t *used, const struct span *scope, struct err *err)
{
    const json_t *rules = span_defines(scope, "allow");

    for (size_t i = 0; i < json_array_size(rules); i++) {
        if (!document_set(used, json_string_value(json_array_get(rules, i)), json_false(), err))
            return false;
    }
    return true;
}

bool usage_init(struct usage *usage, struct history *history, struct err *err)
{
    *usage = (struct usage){ history, json_object(), json_object(), json_object(), 0 };
    if (!usage->rules || !usage->behind_children || !usage->won)
        return fail_memory(err);
    for (const struct span *scope = history->scopes.first; scope; scope = scope->next) {
        if (!add_rules(object_at(usage->rules, document_string(scope->view, "id")), scope, err))
            return false;
    }
    return true;
}

void usage_free(struct usage *usage)
{
    json_release(&usage->rules);
    json_release(&usage->behind_children);
    json_release(&usage->won);
}

/* scope_id is NULL for an admin's grant of every scope. */
static struct span *grant_of(const struct usage *usage, const struct holder *holder,
                             const char *scope_id, int64_t time_ms)
{
    if (!holder->identity_id)
        return NULL;
    return span_at(history_grant(usage->history, holder->identity_id, scope_id), time_ms);
}

void usage_note_token(struct usage *usage, const struct holder *holder)
{
    /* The list ends with NULL, which stands for the role. */
    for (size_t i = 0; !holder->is_child && i <= holder->scope_count; i++) {
        struct span *grant = grant_of(usage, holder, holder->scope_ids[i], holder->issued_at_ms);

        if (grant)
            grant->tokens++;
    }
}

static void count_for_grant(struct usage *usage, const struct holder *holder, const char *scope_id,
                            int64_t time_ms)
{
    struct span *grant = grant_of(usage, holder, scope_id, time_ms);

    if (grant)
        grant->requests++;
}

/* An edit reaches a request that has begun, so the version is surer than the time. */
static struct span *count_for_version(const struct spans *spans, struct slice id, int64_t version)
{
    struct span *span = spans_latest(spans, id);

    while (span && span->earlier && document_int(span->view, "version") > version)
        span = span->earlier;
    if (span)
        span->requests++;
    return span;
}

static void mark_rule(struct usage *usage, struct slice scope_id, struct slice rule)
{
    json_t *used = member(usage->rules, scope_id);

    /* Replacing a member allocates nothing. */
    if (json_is_false(member(used, rule)))
        json_object_setn_new_nocheck(used, (const char *)rule.ptr, rule.len, json_true());
}

static bool share_a_secret(const struct span *a, const struct span *b)
{
    return a && b &&
           slice_equal(json_slice(span_defines(a, "secret_id")),
                       json_slice(span_defines(b, "secret_id")));
}

/* A child may hold a scope that its family was not granted. The request then had to pass one that
 * was, on the same secret, but its record does not say which. */
static bool count_for_family(struct usage *usage, const struct holder *holder,
                             const struct span *scope, const struct use *use, struct err *err)
{
    for (size_t i = 0; i < holder->scope_count; i++) {
        if (slice_is(use->scope_id, holder->scope_ids[i])) {
            count_for_grant(usage, holder, holder->scope_ids[i], use->time_ms);
            return true;
        }
    }
    for (size_t i = 0; i < holder->scope_count; i++) {
        const char *id = holder->scope_ids[i];

        if (!share_a_secret(scope, spans_latest(&usage->history->scopes, slice_of(id))))
            continue;
        count_for_grant(usage, holder, id, use->time_ms);
        if (!document_set(usage->behind_children, id, json_true(), err))
            return false;
    }
    return true;
}

bool usage_note_request(struct usage *usage, const struct holder *holder, const struct use *use,
                        struct err *err)
{
    const struct history *history = usage->history;
    json_t *won = member(usage->won, use->token_id);

    if (member(won, use->rule))
        json_object_deln(won, (const char *)use->rule.ptr, use->rule.len);
    mark_rule(usage, use->scope_id, use->rule);
    count_for_version(&history->secrets, use->secret_id, use->secret_version);
    count_for_grant(usage, holder, NULL, use->time_ms);
    return count_for_family(usage, holder,
                            count_for_version(&history->scopes, use->scope_id, use->scope_version),
                            use, err);
}

static bool fail_too_many(struct err *err)
{
    err_set(err, &ERR_TOO_LARGE, "the period has over %d rights to review", UNUSED_MAX);
    return fail_hint(err, "Review it in shorter periods.");
}

struct unused {
    const char *kind, *identity, *token_id, *scope, *secret, *rule;
    int64_t from_ms, until_ms;
};

static json_t *unused_to_json(const struct unused *item)
{
    return json_pack("{ss ss? ss? ss? ss? ss? so so}", "kind", item->kind, "identity",
                     item->identity, "token_id", item->token_id, "scope", item->scope, "secret",
                     item->secret, "rule", item->rule, "from", time_to_json(item->from_ms), "until",
                     time_to_json(item->until_ms));
}

bool usage_note_won(void *context, json_t *event, struct err *err)
{
    struct usage *usage = context;
    const json_t *before = json_object_get(json_object_get(event, "before"), "granted");
    const json_t *after = json_object_get(json_object_get(event, "after"), "granted");

    for (size_t i = json_array_size(before); i < json_array_size(after); i++) {
        const struct unused item = {
            .kind = "token_rule",
            .token_id = document_string(event, "token_id"),
            .secret = document_string(json_array_get(after, i), "secret"),
            .rule = document_string(json_array_get(after, i), "rule"),
            .from_ms = time_at(event, "time"),
            .until_ms = TIME_NEVER,
        };

        if (++usage->won_count > UNUSED_MAX)
            return fail_too_many(err);
        if (!document_set(object_at(usage->won, item.token_id), item.rule, unused_to_json(&item),
                          err))
            return false;
    }
    return true;
}

/* Takes item. */
static bool append(json_t *list, json_t *item, struct err *err)
{
    if (json_array_append_new(list, item) != 0)
        return fail_memory(err);
    return json_array_size(list) <= UNUSED_MAX || fail_too_many(err);
}

static bool is_latest(const struct spans *spans, const struct span *span)
{
    return spans_latest(spans, json_slice(json_object_get(span->view, "id"))) == span;
}

/* Sets the times of item to those of a span and all before it, and says whether any was used. */
static bool was_used(const struct span *latest, struct unused *item)
{
    bool used = false;

    item->until_ms = latest->until_ms;
    for (const struct span *span = latest; span; span = span->earlier) {
        item->from_ms = span->from_ms;
        used = used || span->requests > 0;
    }
    return used;
}

static bool list_grants(const struct history *history, json_t *list, struct err *err)
{
    for (const struct span *grant = history->grants.first; grant; grant = grant->next) {
        const json_t *scope_id = json_object_get(grant->view, "scope_id");
        const struct span *scope = spans_latest(&history->scopes, json_slice(scope_id));

        if (!json_is_string(scope_id) || grant->requests > 0)
            continue;
        const struct unused item = {
            .kind = "grant",
            .identity = document_string(grant->view, "identity"),
            .scope = document_string(grant->view, "scope"),
            .secret = scope ? json_string_value(span_defines(scope, "secret")) : NULL,
            .from_ms = grant->from_ms,
            .until_ms = grant->until_ms,
        };
        if (!append(list, unused_to_json(&item), err))
            return false;
    }
    return true;
}

/* Sets the times in which each rule of a scope stood, as {RULE: [FROM, UNTIL]}. */
static bool date_rules(const struct span *latest, json_t *times, struct err *err)
{
    for (const struct span *span = latest; span; span = span->earlier) {
        const json_t *rules = span_defines(span, "allow");

        for (size_t i = 0; i < json_array_size(rules); i++) {
            const char *rule = json_string_value(json_array_get(rules, i));
            json_int_t from_ms = span->from_ms, until_ms = span->until_ms;
            json_t *known = json_object_get(times, rule);

            if (known)
                json_integer_set(json_array_get(known, 0), from_ms);
            else if (!document_set(times, rule, json_pack("[II]", from_ms, until_ms), err))
                return false;
        }
    }
    return true;
}

static bool list_rules(const struct usage *usage, const struct span *latest, struct unused item,
                       json_t *list, struct err *err)
{
    OWNED(json_release) json_t *times = json_object();
    const json_t *used = json_object_get(usage->rules, document_string(latest->view, "id"));
    json_t *range = NULL;

    if (!date_rules(latest, times, err))
        return false;
    item.kind = "rule";
    json_object_foreach (times, item.rule, range) {
        item.from_ms = json_integer_value(json_array_get(range, 0));
        item.until_ms = json_integer_value(json_array_get(range, 1));
        if (!json_is_true(json_object_get(used, item.rule)) &&
            !append(list, unused_to_json(&item), err))
            return false;
    }
    return true;
}

static bool list_scopes(const struct usage *usage, json_t *list, struct err *err)
{
    const struct spans *scopes = &usage->history->scopes;

    for (const struct span *scope = scopes->first; scope; scope = scope->next) {
        struct unused item = { .kind = "scope",
                               .scope = document_string(scope->view, "name"),
                               .secret = json_string_value(span_defines(scope, "secret")) };

        if (!is_latest(scopes, scope) ||
            json_object_get(usage->behind_children, document_string(scope->view, "id")))
            continue;
        if (!(was_used(scope, &item) ? list_rules(usage, scope, item, list, err)
                                     : append(list, unused_to_json(&item), err)))
            return false;
    }
    return true;
}

static bool list_won(const struct usage *usage, json_t *list, struct err *err)
{
    const char *token_id = NULL, *rule = NULL;
    json_t *rules = NULL, *item = NULL;

    json_object_foreach (usage->won, token_id, rules) {
        json_object_foreach (rules, rule, item) {
            if (!append(list, json_incref(item), err))
                return false;
        }
    }
    return true;
}

static bool list_secrets(const struct spans *secrets, json_t *list, struct err *err)
{
    for (const struct span *secret = secrets->first; secret; secret = secret->next) {
        struct unused item = { .kind = "secret", .secret = document_string(secret->view, "name") };

        if (is_latest(secrets, secret) && !was_used(secret, &item) &&
            !append(list, unused_to_json(&item), err))
            return false;
    }
    return true;
}

bool usage_write(const struct usage *usage, json_t *report, struct err *err)
{
    json_t *list = json_array();

    return document_set(report, "unused", list, err) && list_grants(usage->history, list, err) &&
           list_scopes(usage, list, err) && list_won(usage, list, err) &&
           list_secrets(&usage->history->secrets, list, err);
}
