/* Step 3: identify, decide, and spool the intent. Only an allowed request meets its secret. */
#include "common/policy/seen.h"
#include "injector/agent/agent.h"
#include "injector/errors.h"
#include "injector/pipeline/canary.h"
#include "injector/pipeline/claims.h"
#include "injector/pipeline/entrance.h"
#include "injector/pipeline/exchange.h"
#include "injector/pipeline/hold.h"
#include "injector/pipeline/refresh.h"
#include "injector/pipeline/refusal.h"
#include "injector/pipeline/response.h"
#include "injector/pipeline/sign.h"
#include "injector/pipeline/spend.h"
#include "injector/pipeline/tool_list.h"

#define MAX_OVERRIDES 8

/* A host that is given one of the token's secrets may echo any, even to a request with none. */
static void choose_needles(struct exchange *exchange)
{
    const struct grant *grant = exchange->grant;

    exchange->needles = grant->needles;
    for (size_t i = 0; i < grant->secret_count; i++) {
        if (secret_names_host(grant->secrets[i]->secret, exchange->target.origin.host))
            exchange->needles_count = grant->secret_count;
    }
}

static bool has_field_slot(const struct exchange *exchange)
{
    const struct grant *grant = exchange->grant;

    for (size_t i = 0; i < grant->secret_count; i++) {
        const struct secret_host *host =
            secret_host_for(grant->secrets[i]->secret, &exchange->target.origin);

        for (size_t j = 0; host && j < host->slot_count; j++) {
            if (host->slots[j].type == SLOT_FIELD)
                return true;
        }
    }
    return false;
}

/* JSON that cannot be read might hide someone else's credential. */
static bool check_body(const struct exchange *exchange, struct err *err)
{
    struct slice members;

    return !exchange->body_is_unreadable || !has_field_slot(exchange) ||
           json_members_of(exchange->request.body, &members, err);
}

/* The request as the rules see it. */
struct question {
    struct policy policy;
    struct policy_request request;
    struct slice overrides[MAX_OVERRIDES];
};

static void pose_question(struct exchange *exchange, const struct places *places,
                          struct question *out)
{
    const struct head *head = exchange->request.head;
    const struct target *target = &exchange->target;
    const struct content content = buffering_content(exchange);
    struct policy_request *request = &out->request;

    *request = (struct policy_request){
        .method = content.method,
        .origin = &target->origin,
        .path = target->path,
        .query = target->query,
        .overrides = out->overrides,
        .body = content.body,
        .content_type = content.type,
        .body_is_coded = content.is_coded,
        .mcp_method = content.mcp_method,
        .mcp_name = content.mcp_name,
        .aws = content.aws,
        .work = &exchange->holding.unpaid_work,
    };
    /* One too many is enough for the decision to refuse. */
    for (size_t i = 0; i < head->fields.count && request->override_count < MAX_OVERRIDES; i++) {
        const struct field *field = &head->fields.items[i];
        if (field->kind == FIELD_METHOD_OVERRIDE && field->value.len)
            out->overrides[request->override_count++] = field->value;
    }
    grant_policy(exchange->grant, &out->policy);
    claims_read(places, &out->policy, &target->origin, request);
}

static bool ask_for_what_can_be_read(struct head *request, struct arena *arena)
{
    fields_remove(&request->fields, FIELD_WEBSOCKET_EXTENSIONS);
    grpc_decline_compression(request);
    return narrow_accepted_codings(request, arena);
}

/* Keeps what conditions saw, for the record. */
static bool decide(struct exchange *exchange, const struct question *question, struct err *err)
{
    OWNED(buf_free) struct buf seen = BUF(SEEN_MAX_LEN);
    struct policy_request request = question->request;
    struct slice *content = &exchange->record.text[RECORD_CONTENT];

    *content = S("");
    request.seen = &seen;
    if (!policy_decide(&question->policy, &request, &exchange->decision, err))
        return false;
    if (seen.len == 0)
        return buf_ok(&seen) || fail_memory(err);
    *content = slice_of(arena_string(&exchange->arena, buf_slice(&seen)));
    return (buf_ok(&seen) && content->len > 0) || fail_memory(err);
}

static bool judge(struct exchange *exchange, const struct question *question,
                  const struct places *places, struct err *err)
{
    choose_needles(exchange);
    relay_prepare(exchange);
    bool allowed = decide(exchange, question, err);

    fairness_pay_for_work(exchange);
    if (!audit_describe(exchange, places))
        return fail_memory(err);
    return allowed && check_body(exchange, err);
}

static bool prepare_request(struct exchange *exchange, const struct question *question,
                            struct places *places, struct err *err)
{
    if (!inject(&exchange->request, places, exchange->injected, &exchange->arena,
                &exchange->outgoing, err))
        return false;
    if (exchange->canary) /* compressed messages could not be searched */
        fields_remove(&exchange->outgoing.head.fields, FIELD_WEBSOCKET_EXTENSIONS);
    if (exchange->needles_count &&
        !ask_for_what_can_be_read(&exchange->outgoing.head, &exchange->arena))
        return fail_memory(err);
    if (!tool_list_expect(exchange, &question->request))
        return fail_memory(err);
    return sign_prepare(exchange, err);
}

static void admit_identified(struct exchange *exchange, struct places *places)
{
    struct question question;
    struct err err;

    pose_question(exchange, places, &question);
    if (exchange->request.head->body != BODY_NONE || asks_for_events(exchange->request.head))
        exchange->formats = policy_formats(&question.policy, &question.request);
    if (exchange->formats && !buffering_is_done(exchange)) {
        fairness_pay_for_work(exchange);
        buffering_start(exchange);
        return;
    }

    bool allowed = judge(exchange, &question, places, &err);
    if (allowed && !sign_has_body(exchange))
        return;
    if (allowed && exchange->decision.needs_approval && !hold_until_approved(exchange, places))
        return;
    if (allowed && !mint_has_values(exchange))
        return;
    if (allowed && prepare_request(exchange, &question, places, &err))
        spend_and_connect(exchange, &question.policy, &question.request);
    else
        exchange_fail(exchange, &err);
}

static void admit_request(struct exchange *exchange)
{
    enum identification result = UNIDENTIFIED;
    struct slot_list slots;
    struct places places;
    struct err err;

    catalog_slots(exchange->pipeline->catalog, &exchange->target.origin, &slots);
    if (places_find(&exchange->request, &slots, &exchange->arena, &places, &err))
        result = identify(exchange, &places, &err);
    if (result == IDENTIFIED &&
        (!canary_check(exchange, &err) || !fairness_may_decide(exchange, &err)))
        result = UNIDENTIFIED;

    if (result == IDENTIFIED)
        admit_identified(exchange, &places);
    else if (result == UNIDENTIFIED && audit_describe(exchange, &places))
        exchange_fail(exchange, &err);
    else if (result == UNIDENTIFIED)
        exchange_fail_for_memory(exchange);
}

/* Even for a dead token, so that the refusal is a response that the agent can read. */
static void intercept(struct exchange *exchange)
{
    struct err err;

    if (!fairness_may_pose(exchange, &err)) {
        exchange_fail(exchange, &err);
        return;
    }
    upgrade_accept_connect(exchange);
    entrance_intercept(exchange->visitor, &exchange->target);
    exchange_dismiss(exchange);
}

static void admit_connect(struct exchange *exchange)
{
    struct places none = { .count = 0 };
    struct policy policy;
    struct err err;

    enum identification result = identify(exchange, &none, &err);
    if (result == IDENTITY_PENDING)
        return;
    if (result == IDENTIFIED) {
        grant_policy(exchange->grant, &policy);
        exchange->decision.scope = policy_tunnel(&policy, &exchange->target.origin);
        exchange->is_tunnel = exchange->decision.scope != NULL;
    }

    /* Such a token gets no handshake, if there is a CONNECT to refuse. */
    bool is_past_share = result == UNIDENTIFIED && err.kind->status == 429 && !exchange->is_direct;
    if (exchange->is_tunnel) {
        relay_prepare(exchange);
        if (audit_describe(exchange, NULL))
            spend_and_connect(exchange, &policy, NULL);
        else
            exchange_fail_for_memory(exchange);
    } else if (!is_past_share && (exchange->target.password.len || exchange->sandbox)) {
        intercept(exchange);
    } else {
        exchange_fail(exchange, &err);
    }
}

void admit(struct exchange *exchange)
{
    const struct pipeline *pipeline = exchange->pipeline;
    bool is_connect = exchange->target.way == WAY_CONNECT;
    struct err err;

    exchange->stage = STAGE_WAITING;
    task_cancel(&exchange->next_step);
    stream_pause(exchange->agent);

    if (lease_is_held(pipeline->services->lease, pipeline->loop->now_ms)) {
        if (is_connect)
            admit_connect(exchange);
        else if (exchange->target.way == WAY_OWN)
            agent_serve(exchange);
        else if (!refresh_intercept(exchange))
            admit_request(exchange);
    } else if (loop_just_woke(pipeline->loop)) {
        return; /* the lease is being renewed, and the next tick tries again */
    } else if (is_connect) {
        intercept(exchange);
    } else {
        describe_no_broker(&err);
        exchange_fail(exchange, &err);
    }
}

void admit_again(struct exchange *exchange)
{
    const struct grant *grant = NULL;
    struct policy policy;
    struct err err;

    enum identification result = identify_again(exchange, &grant, &err);
    if (result == IDENTITY_PENDING)
        return;
    if (result == IDENTIFIED) {
        grant_policy(grant, &policy);
        if (!exchange->is_tunnel || policy_tunnel(&policy, &exchange->target.origin))
            return;
        err_set(&err, &ERR_SCOPE_DENIED, "no scope of the token names this tunnel any longer");
    }
    exchange_cut(exchange, &err);
}
