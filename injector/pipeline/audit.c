/* Step 8. All here is built from the request as the agent sent it, never from what went out. */
#include "common/clock.h"
#include "common/log.h"
#include "injector/errors.h"
#include "injector/pipeline/exchange.h"
#include "injector/pipeline/redact.h"

struct slice audit_request_id(struct exchange *exchange)
{
    if (!exchange->request_id[0])
        id_generate_from(&exchange->pipeline->request_ids, "req", exchange->request_id);
    return slice_of(exchange->request_id);
}

/* Whatever stands in a path slot is somebody's credential. */
static bool mask_path_slots(const struct places *places, struct slice *path, struct arena *arena)
{
    const uint8_t *start = path->ptr;

    for (size_t i = 0; places && i < places->count; i++) {
        const struct place *place = &places->items[i];
        if (place->type != PLACE_PATH)
            continue;

        char *copy = arena_string(arena, *path);
        if (!copy)
            return false;
        memset(copy + (place->span.ptr - start), SCRUB_MASK, place->span.len);
        *path = slice_make(copy, path->len);
    }
    return true;
}

/* An agent that has come by a real value must not be able to write it into the audit. */
static bool mask_values(struct exchange *exchange, struct slice *text)
{
    struct scrubber *scrubber = &exchange->filter.scrubber;

    if (exchange->needles_count == 0)
        return grant_mask_values(exchange->grant, text, &exchange->arena);

    bool ok = scrubber_clean(scrubber, text, &exchange->arena);
    scrubber->mask_count = 0; /* that is for echoes */
    return ok;
}

static bool describe_request(struct exchange *exchange, const struct places *places)
{
    static const enum record_text agent_texts[] = { RECORD_METHOD, RECORD_HOST, RECORD_PATH,
                                                    RECORD_CONTENT };
    const struct target *target = &exchange->target;
    const struct head *head = exchange->request.head;
    struct slice *text = exchange->record.text;
    struct arena *arena = &exchange->arena;

    text[RECORD_METHOD] = !head ? S("") : head->websocket ? S(METHOD_WEBSOCKET) : head->method;
    if (exchange->is_direct)
        text[RECORD_METHOD] = S("CONNECT");
    text[RECORD_HOST] = slice_of(target->origin.host);
    text[RECORD_PATH] = target->path;
    if (target->origin.host[0]) {
        exchange->record.port = target->origin.port;
        text[RECORD_SCHEME] = target->way == WAY_CONNECT ? S("")
                              : target->origin.tls       ? S("https")
                                                         : S("http");
    }

    /* A tunnel's or WebSocket's record outlasts its request's head. */
    bool ok = arena_keep(arena, &text[RECORD_METHOD]) &&
              mask_path_slots(places, &text[RECORD_PATH], arena) &&
              (!head || !head->websocket || arena_keep(arena, &text[RECORD_PATH]));
    for (size_t i = 0; ok && i < COUNT(agent_texts); i++)
        ok = canaries_mask(exchange->pipeline->canaries, &text[agent_texts[i]], arena) &&
             redact(exchange->pipeline->catalog, exchange->grant, &text[agent_texts[i]], arena);
    ok = ok && mask_values(exchange, &text[RECORD_PATH]) &&
         mask_values(exchange, &text[RECORD_CONTENT]);

    /* Until a broker has answered, nobody here knows what a placeholder looks like. */
    bool is_safe = ok && lease_was_ever_held(exchange->pipeline->services->lease);
    for (size_t i = 0; !is_safe && i < COUNT(agent_texts); i++)
        text[agent_texts[i]] = S("");
    return ok;
}

bool audit_describe(struct exchange *exchange, const struct places *places)
{
    const struct decision *decision = &exchange->decision;
    const struct fact *token = exchange->grant ? exchange->grant->token : NULL;
    const struct sandbox *sandbox = exchange->sandbox;
    struct record *record = &exchange->record;

    record->text[RECORD_REQUEST_ID] = audit_request_id(exchange);
    /* Whatever a sandbox presents, the request is its run's doing. */
    if (sandbox && !(token && sandbox_owns(sandbox, token))) {
        record->text[RECORD_TOKEN_ID] = slice_of(sandbox->id);
        record->text[RECORD_SUBJECT] = slice_of(sandbox->subject);
    } else if (token) {
        record->text[RECORD_TOKEN_ID] = slice_of(token->id);
        record->text[RECORD_SUBJECT] = slice_of(token->subject);
    }
    if (decision->scope) {
        record->text[RECORD_SCOPE] = slice_of(decision->scope->name);
        record->text[RECORD_SCOPE_ID] = slice_of(decision->scope->id);
        record->scope_version = decision->scope->version;
    }
    /* Not where a foreign credential passed in its place: the secret was not used. */
    if (decision->secret && (decision->inject || !decision->allowed)) {
        record->text[RECORD_SECRET] = slice_of(decision->secret->name);
        record->text[RECORD_SECRET_ID] = slice_of(decision->secret->id);
        record->secret_version = decision->secret->version;
    }
    if (decision->rule)
        record->text[RECORD_RULE] = slice_of(decision->rule->text);
    return describe_request(exchange, places);
}

bool audit_begin(struct exchange *exchange, struct err *err)
{
    exchange->record.result.allowed = true;
    if (fairness_may_spool(exchange))
        exchange->slot = spool_begin(exchange->pipeline->services->spool, &exchange->record);
    if (exchange->slot)
        return true;
    exchange->record.result.allowed = false;
    err_set(err, &ERR_AUDIT_UNAVAILABLE,
            "there is no room to record the request, so it was not sent");
    return fail_hint(err, "Try again in a moment. If it lasts, an admin can check `locum status`.");
}

/* One that was refused before it was looked at still names its token, if that is known. */
void audit_describe_early(struct exchange *exchange)
{
    const struct grant *own = exchange->grant;
    struct slice *text = exchange->record.text;

    if (text[RECORD_REQUEST_ID].len > 0)
        return;
    if (!own)
        exchange->grant = grants_peek(&exchange->pipeline->grants, exchange->target.password);
    if (!audit_describe(exchange, NULL))
        log_line(LOG_WARNING, "out of memory: a refusal is recorded without its URL");

    /* What was peeked at may be gone before the record is written. */
    exchange->grant = own;
    if (!arena_keep(&exchange->arena, &text[RECORD_TOKEN_ID]) ||
        !arena_keep(&exchange->arena, &text[RECORD_SUBJECT]))
        text[RECORD_TOKEN_ID] = text[RECORD_SUBJECT] = S("");
}

static void spool_refusal(struct exchange *exchange)
{
    struct pipeline *pipeline = exchange->pipeline;

    if (fairness_may_record_refusal(exchange))
        exchange->slot = spool_begin(pipeline->services->spool, &exchange->record);
}

static void log_outcome(struct exchange *exchange, const struct err *err)
{
    const struct slice *text = exchange->record.text;
    bool needs_attention = err && err->kind->status >= 500;
    enum log_level level = needs_attention ? LOG_WARNING : LOG_DEBUG;
    /* A refusal's message has the path, with whatever is in its slots. */
    struct slice why = slice_of(needs_attention ? err->message
                                : err           ? err->kind->code
                                                : "complete");

    if (!log_enabled(level) ||
        (!log_enabled(LOG_DEBUG) && !pipeline_may_warn(exchange->pipeline)) ||
        !redact(exchange->pipeline->catalog, exchange->grant, &why, &exchange->arena))
        return;
    log_line(level, "%.*s %.*s %.*s%.*s %u: %.*s", SLICE_ARG(text[RECORD_REQUEST_ID]),
             SLICE_ARG(text[RECORD_METHOD]), SLICE_ARG(text[RECORD_HOST]),
             SLICE_ARG(slice_head(text[RECORD_PATH], 200)), exchange->record.result.status,
             SLICE_ARG(why));
}

void audit_finish(struct exchange *exchange, enum record_outcome outcome, const struct err *err)
{
    const struct services *services = exchange->pipeline->services;
    struct record_result *result = &exchange->record.result;

    audit_describe_early(exchange);
    result->outcome = outcome;
    result->masks =
        filter_mask_count(&exchange->filter) + websocket_mask_count(exchange->websocket);
    result->duration_us = (uint64_t)(clock_steady_us() - exchange->began_us);
    if (err && !slice_to_string(slice_of(err->kind->code), result->code, sizeof(result->code)))
        result->code[0] = '\0';

    /* The challenge is how many clients begin, and no refusal of anything. */
    if (!err || err->kind != &ERR_PROXY_PASSWORD_MISSING) {
        traffic_count(&exchange->pipeline->traffic, result, err ? err->kind->code : NULL);
        if (!exchange->slot)
            spool_refusal(exchange);
    }
    if (exchange->slot)
        shipper_note_waiting(services->shipper,
                             spool_finish(services->spool, exchange->slot, result));
    exchange->slot = NULL;
    log_outcome(exchange, err);
}
