#include "broker/review/activity.h"

#include <stdio.h>

#include "broker/document.h"
#include "common/clock.h"
#include "common/json_memory.h"
#include "store/event.h"
#include "store/held.h"

static const char *const REQUEST_KEYS[] = { "actor", "scope", "method", "host", NULL };
static const char *const REFUSED_REQUEST_KEYS[] = { "actor", "subject", "code", "host", NULL };
static const char *const REFUSED_TOKEN_KEYS[] = { "actor", "subject", "scopes", "code", NULL };
static const char *const APPROVAL_KEYS[] = { "subject", "scope", "rule", "decided_by", NULL };
static const char *const ALLOWED[] = { "allowed", NULL };
static const char *const REFUSED[] = { "refused", NULL };
/* Each counts the events approval.NAME. */
static const char *const APPROVAL_COUNTS[] = { "approved", "denied", "used", "returned", NULL };

/* The JSON text of an event's members. Requests come by the million, so they are not parsed. */
struct members {
    struct slice time, type, actor, token_id, subject, scope, scopes, scope_id, scope_version,
        secret_id, secret_version, rule, method, host, decision, code, decided_by;
};

static void read_members(struct slice line, struct members *out)
{
    struct slice key, value;

    *out = (struct members){ 0 };
    while (event_take_member(&line, &key, &value)) {
/* Spelt out, so that each comparison is against a constant. */
#define KEEP(name) out->name = slice_equal(key, S("\"" #name "\"")) ? value : out->name
        KEEP(time);
        KEEP(type);
        KEEP(actor);
        KEEP(token_id);
        KEEP(subject);
        KEEP(scope);
        KEEP(scopes);
        KEEP(scope_id);
        KEEP(scope_version);
        KEEP(secret_id);
        KEEP(secret_version);
        KEEP(rule);
        KEEP(method);
        KEEP(host);
        KEEP(decision);
        KEEP(code);
        KEEP(decided_by);
#undef KEEP
    }
}

/* What is between a string's quotes; empty for anything else. */
static struct slice inside(struct slice value)
{
    return value.len > 2 && value.ptr[0] == '"' ? slice_make(value.ptr + 1, value.len - 2) : S("");
}

static int64_t number(struct slice value)
{
    uint64_t read = 0;

    return slice_to_u64(value, INT64_MAX, &read) ? (int64_t)read : 0;
}

static bool note_use(struct activity *activity, const struct holder *holder,
                     const struct members *request, struct err *err)
{
    OWNED(json_release) json_t *rule = NULL;
    struct use use = {
        .scope_version = number(request->scope_version),
        .secret_version = number(request->secret_version),
        .token_id = inside(request->token_id),
        .scope_id = inside(request->scope_id),
        .secret_id = inside(request->secret_id),
        .rule = inside(request->rule),
    };

    if (slice_has(use.rule, '\\')) {
        if (!json_try_parse(request->rule, JSON_DECODE_ANY, &rule, NULL, err))
            return false;
        use.rule = json_slice(rule);
    }
    return time_parse(inside(request->time), &use.time_ms, err) &&
           usage_note_request(&activity->usage, holder, &use, err);
}

static void note_unreadable(struct activity *activity, struct slice token_id)
{
    if (!activity->unreadable_id[0])
        snprintf(activity->unreadable_id, ID_SIZE, "%.*s", SLICE_ARG(token_id));
}

/* A record can arrive after its token was pruned. That token had ended by the cut, so it was
 * allowed nothing later. */
static bool token_may_be_pruned(const struct period *period, const struct members *request,
                                bool allowed)
{
    int64_t time_ms = 0;
    struct err ignored;

    return period->pruned_until_ms > 0 &&
           (!allowed || (time_parse(inside(request->time), &time_ms, &ignored) &&
                         time_ms <= period->pruned_until_ms));
}

static bool count_request(struct activity *activity, struct store_txn *txn,
                          const struct members *request, struct err *err)
{
    bool allowed = slice_equal(request->decision, S("\"allow\""));
    const struct holder *holder = NULL;

    if (inside(request->token_id).len > 0 &&
        !(holders_find(&activity->holders, txn, inside(request->token_id), &holder, err) &&
          holders_count_request(&activity->holders, holder, allowed, request->scope, err)))
        return false;
    if (holder && (holder->is_damaged ||
                   (holder->is_gone && !token_may_be_pruned(activity->period, request, allowed))))
        note_unreadable(activity, inside(request->token_id));

    struct slice actor = holder ? holder->actor : S("");
    if (!allowed) {
        const struct slice key[] = { actor, request->subject, request->code, request->host };
        return tally_add(&activity->refused_requests, key, 0, err);
    }
    const struct slice key[] = { actor, request->scope, request->method, request->host };
    return tally_add(&activity->requests, key, 0, err) &&
           (!holder || note_use(activity, holder, request, err));
}

static bool count_token(struct activity *activity, struct store_txn *txn, struct slice id,
                        enum token_count count, struct err *err)
{
    const struct holder *holder = NULL;

    if (!holders_find(&activity->holders, txn, id, &holder, err))
        return false;
    if (holder->is_gone || holder->is_damaged)
        note_unreadable(activity, id);
    usage_note_token(&activity->usage, holder);
    return holders_count_token(&activity->holders, holder, count, err);
}

static bool count_approval(struct activity *activity, struct slice outcome,
                           const struct members *event, struct err *err)
{
    const struct slice key[] = { event->subject, event->scope, event->rule, event->decided_by };

    for (size_t i = 0; APPROVAL_COUNTS[i]; i++) {
        if (slice_is(outcome, APPROVAL_COUNTS[i]))
            return tally_add(&activity->approvals, key, i, err);
    }
    return true;
}

static bool count_event(void *context, struct store_txn *txn, struct slice line, struct err *err)
{
    struct activity *activity = context;
    struct members event;

    read_members(line, &event);
    struct slice type = inside(event.type);
    if (slice_equal(type, S("request")))
        return count_request(activity, txn, &event, err);
    if (slice_equal(type, S("token.issued")))
        return count_token(activity, txn, inside(event.token_id), COUNT_ISSUED, err);
    if (slice_equal(type, S("token.denied"))) {
        const struct slice key[] = { event.actor, event.subject, event.scopes, event.code };
        return tally_add(&activity->refused_tokens, key, 0, err);
    }
    return !slice_take_prefix(&type, S("approval.")) || count_approval(activity, type, &event, err);
}

static bool count_carried_over(struct activity *activity, struct err *err)
{
    const struct period *period = activity->period;
    struct held_cursor cursor = { 0 };

    for (;;) {
        OWNED(store_end) struct store_txn *txn = NULL;
        OWNED(json_release) json_t *ids = NULL;

        if (!store_read(period->store, &txn, err) ||
            !store_tokens_held(txn, period->since_ms, &cursor, &ids, err))
            return false;
        if (json_array_size(ids) == 0)
            return true;
        for (size_t i = 0; i < json_array_size(ids); i++) {
            if (!count_token(activity, txn, json_slice(json_array_get(ids, i)), COUNT_CARRIED_OVER,
                             err))
                return false;
        }
    }
}

bool activity_read(const struct period *period, struct history *history, struct activity *out,
                   struct err *err)
{
    const struct audit_query all = { .since_ms = period->since_ms, .until_ms = period->until_ms };
    struct audit_query won = all;

    *out = (struct activity){
        .period = period,
        .requests = { .key_names = REQUEST_KEYS, .count_names = ALLOWED },
        .refused_requests = { .key_names = REFUSED_REQUEST_KEYS, .count_names = REFUSED },
        .refused_tokens = { .key_names = REFUSED_TOKEN_KEYS, .count_names = REFUSED },
        .approvals = { .key_names = APPROVAL_KEYS, .count_names = APPROVAL_COUNTS },
    };
    won.equals[AUDIT_TYPE] = "token.granted";
    holders_init(&out->holders);
    return usage_init(&out->usage, history, err) &&
           period_scan_events(period, won, usage_note_won, &out->usage, err) &&
           count_carried_over(out, err) && period_scan(period, all, count_event, out, err);
}

void activity_free(struct activity *activity)
{
    holders_free(&activity->holders);
    usage_free(&activity->usage);
    tally_free(&activity->requests);
    tally_free(&activity->refused_requests);
    tally_free(&activity->refused_tokens);
    tally_free(&activity->approvals);
}

bool activity_write(const struct activity *activity, size_t limit, json_t *report, struct err *err)
{
    if (!holders_write(&activity->holders, limit, report, err) ||
        !tally_write(&activity->requests, limit, report, "requests", err))
        return false;

    json_t *refusals = json_object();
    return document_set(report, "refusals", refusals, err) &&
           tally_write(&activity->refused_requests, limit, refusals, "requests", err) &&
           tally_write(&activity->refused_tokens, limit, refusals, "tokens", err) &&
           tally_write(&activity->approvals, limit, report, "approvals", err) &&
           usage_write(&activity->usage, report, err);
}
