#include "injector/pipeline/exchange.h"

#include "common/clock.h"
#include "common/minting.h"
#include "common/spares.h"
#include "injector/agent/calls.h"
#include "injector/errors.h"
#include "injector/pipeline/canary.h"
#include "injector/pipeline/hold.h"
#include "injector/pipeline/refusal.h"
#include "injector/pipeline/sign.h"
#include "injector/pipeline/spend.h"
#include "injector/pipeline/tool_list.h"

/* Ending. */

static void dispose(struct exchange *exchange)
{
    counter_subtract(&exchange->pipeline->traffic.open, 1);
    identify_forget(exchange);
    canary_unwatch(exchange);
    hello_free(&exchange->hello);
    websocket_free(&exchange->websocket);
    grpc_frames_free(&exchange->grpc);
    filter_free(&exchange->filter);
    later_values_free(&exchange->later_values);
    tool_list_free(&exchange->tool_list);
    sign_free(exchange);
    buffering_free(exchange);
    fairness_release(exchange);
    visitor_release(&exchange->visitor);
    arena_free(&exchange->arena);
    spare_give(exchange, sizeof(*exchange), sizeof(*exchange));
}

static void wind_up(struct exchange *exchange, enum release agent, enum release upstream)
{
    hold_release(exchange);
    link_call_release(&exchange->mint.call);
    spend_free(&exchange->spend);
    connect_abandon(exchange);
    agent_call_release(&exchange->agent_call);
    stream_release(&exchange->agent, agent);
    stream_release(&exchange->upstream, upstream);

    exchange->stage = STAGE_OVER;
    list_remove(&exchange->link);
    task_cancel(&exchange->next_step);
    loop_defer(exchange->pipeline->loop, &exchange->next_step);
}

void exchange_dismiss(struct exchange *exchange)
{
    wind_up(exchange, RELEASE_GENTLY, RELEASE_GENTLY);
}

void exchange_complete(struct exchange *exchange)
{
    audit_finish(exchange, OUTCOME_COMPLETE, NULL);
    wind_up(exchange, RELEASE_GENTLY, RELEASE_GENTLY);
}

/* A reset would tell the client only "internal error", on which it does not reconnect. */
static bool can_end_with_grpc_status(const struct exchange *exchange)
{
    return exchange->agent && exchange->is_grpc && !exchange->response_ended &&
           exchange->request.head->over_h2 && grpc_is_native(exchange->request.head) &&
           grpc_frames_between_messages(&exchange->grpc) && exchange->filter.scrubber.held.len == 0;
}

static void end_now(struct exchange *exchange, enum record_outcome outcome, const struct err *err)
{
    bool can_answer = exchange->agent && !exchange->is_direct && !exchange->response_began &&
                      err->kind != &ERR_CLIENT_GONE;
    bool was_admitted = exchange->record.result.allowed;

    if (can_answer)
        exchange->record.result.status = (uint16_t)refusal_send(exchange, err);
    if (!can_answer && outcome == OUTCOME_FAILED && can_end_with_grpc_status(exchange))
        refusal_send_as_trailers(exchange->agent, err, audit_request_id(exchange));
    /* Nothing denied a request that only lacked its value. */
    if (exchange->stage == STAGE_MINTING || mint_error_named(slice_of(err->kind->code)))
        exchange->record.result.allowed = true;
    audit_finish(exchange, was_admitted ? outcome : OUTCOME_REFUSED, err);
    wind_up(exchange, outcome == OUTCOME_CUT && !can_answer ? RELEASE_AT_ONCE : RELEASE_GENTLY,
            RELEASE_AT_ONCE);
}

static void end_badly(struct exchange *exchange, enum record_outcome outcome, const struct err *err)
{
    if (!canary_delays_end(exchange, outcome, &err))
        end_now(exchange, outcome, err);
}

void exchange_fail(struct exchange *exchange, const struct err *err)
{
    /* The guard has its say only after the rules, but it refuses as they do. */
    if (err->kind == &ERR_ADDRESS_BLOCKED)
        exchange->record.result.allowed = false;
    if (!hold_delays_refusal(exchange, err))
        end_badly(exchange, OUTCOME_FAILED, err);
}

void exchange_fail_for_memory(struct exchange *exchange)
{
    struct err err;

    err_set(&err, &ERR_INTERNAL, "out of memory");
    exchange_fail(exchange, &err);
}

void exchange_cut(struct exchange *exchange, const struct err *err)
{
    end_badly(exchange, OUTCOME_CUT, err);
}

void exchange_forget_decision(struct exchange *exchange)
{
    exchange->decision = (struct decision){ 0 };
    exchange->record = (struct record){ .time_ms = exchange->record.time_ms };
    exchange->injected = NULL;
    exchange->mint.use = (struct minted_use){ 0 };
    exchange->needles_count = 0;
    filter_free(&exchange->filter);
    identify_forget(exchange);
}

void exchange_judge_again(struct exchange *exchange)
{
    exchange_forget_decision(exchange);
    exchange->stage = STAGE_WAITING;
    exchange->active_ms = exchange->pipeline->loop->now_ms;
    loop_defer(exchange->pipeline->loop, &exchange->next_step);
}

/* Deadlines. */

bool exchange_check_lease(struct exchange *exchange)
{
    const struct pipeline *pipeline = exchange->pipeline;
    struct err err;

    if (lease_is_held(pipeline->services->lease, pipeline->loop->now_ms))
        return true;
    describe_no_broker(&err);
    exchange_cut(exchange, &err);
    return false;
}

static void check_silence(struct exchange *exchange)
{
    const struct timeouts *timeouts = &exchange->pipeline->services->settings.timeouts;
    bool awaits_first_byte =
        exchange->request_ended && !exchange->response_began && exchange->stage == STAGE_RELAYING;
    int64_t limit_ms = awaits_first_byte ? timeouts->first_byte_ms : timeouts->idle_ms;
    char limit[DURATION_TEXT_SIZE];
    struct err err;

    if (exchange->pipeline->loop->now_ms - exchange->active_ms <= limit_ms)
        return;
    duration_format(limit_ms, limit);
    if (exchange->upstream && exchange->upstream->paused)
        err_set(&err, &ERR_REQUEST_TIMEOUT, "the client read none of the response for %s", limit);
    else if (exchange->request_ended || exchange->response_began || exchange->agent->paused)
        err_set(&err, &ERR_UPSTREAM_TIMEOUT, "nothing came from the upstream for %s", limit);
    else
        err_set(&err, &ERR_REQUEST_TIMEOUT, "nothing more of the request came for %s", limit);
    err_set_hint(&err, "It may have had its effect. An admin can raise injector.timeouts.%s.",
                 awaits_first_byte ? "first_byte" : "idle");
    exchange_fail(exchange, &err);
}

void exchange_tick(struct exchange *exchange)
{
    if (exchange->pipeline->loop->stopping) {
        struct err err;
        describe_no_broker(&err);
        exchange_cut(exchange, &err);
    } else if (exchange->stage == STAGE_INSPECTING) {
        canary_tick(exchange);
    } else if (exchange->stage == STAGE_WAITING) {
        admit(exchange);
    } else if (exchange->stage == STAGE_HELD) {
        hold_tick(exchange);
    } else if (exchange->stage == STAGE_MINTING) {
        mint_continue(exchange);
    } else if (exchange->stage == STAGE_BUFFERING || exchange_check_lease(exchange)) {
        check_silence(exchange);
    }
    if (exchange->stage == STAGE_RELAYING)
        fairness_tick(exchange);
    /* While both directions are open, it can carry new commands for ever. */
    if (exchange->stage == STAGE_RELAYING && exchange->response_began && !exchange->request_ended)
        admit_again(exchange);
}

static void take_next_step(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, next_step);

    if (exchange->stage == STAGE_OVER)
        dispose(exchange);
    else if (exchange->stage == STAGE_WAITING)
        admit(exchange);
    else if (exchange->stage == STAGE_MINTING)
        mint_continue(exchange);
    else if (exchange->stage == STAGE_PAYING)
        spend_continue(exchange);
    else if (exchange->stage == STAGE_CONNECTING)
        connect_upstream(exchange);
    else if (exchange->stage == STAGE_RELAYING)
        relay_continue(exchange);
}

/* The agent's side. */

static size_t on_request_data(void *owner, struct slice data)
{
    struct exchange *exchange = owner;

    exchange->active_ms = exchange->pipeline->loop->now_ms;
    if (!canary_pass_data(exchange, data))
        return data.len;
    if (exchange->stage != STAGE_BUFFERING)
        return relay_request_data(exchange, data);
    buffering_add(exchange, data);
    return data.len;
}

static void on_request_end(void *owner, struct ending *ending)
{
    struct exchange *exchange = owner;

    exchange->request_ended = true;
    if (!canary_pass_end(exchange, ending))
        return;
    if (exchange->stage == STAGE_BUFFERING)
        buffering_end(exchange, ending);
    else
        relay_request_end(exchange, ending);
}

static void on_agent_drain(void *owner)
{
    struct exchange *exchange = owner;

    if (exchange->stage == STAGE_RELAYING)
        relay_continue(exchange);
}

static void on_agent_error(void *owner, const struct err *err)
{
    struct exchange *exchange = owner;

    /* A client that has its whole answer may leave without finishing its request. */
    if (exchange->response_ended)
        exchange_complete(exchange);
    else
        exchange_fail(exchange, err);
}

void exchange_own_agent(struct exchange *exchange, struct stream *agent)
{
    static const struct stream_events events = {
        .on_data = on_request_data,
        .on_end = on_request_end,
        .on_drain = on_agent_drain,
        .on_error = on_agent_error,
    };

    exchange->agent = agent;
    stream_own(agent, &events, exchange);
}

/* Starting. */

static struct exchange *make(struct visitor *visitor, struct stream *agent)
{
    struct pipeline *pipeline = visitor->pipeline;
    struct exchange *exchange = spare_take(sizeof(*exchange));

    if (!exchange) {
        stream_release(&agent, RELEASE_AT_ONCE);
        return NULL;
    }
    exchange->pipeline = pipeline;
    exchange->visitor = visitor_keep(visitor);
    exchange->sandbox = visitor->sandbox;
    exchange->began_us = clock_steady_us();
    exchange->active_ms = pipeline->loop->now_ms;
    exchange->record.time_ms = clock_wall_ms();
    exchange->buffered_body = BUF(POLICY_BODY_MAX_LEN);
    exchange->request.target = &exchange->target;
    task_init(&exchange->next_step, take_next_step);
    list_init(&exchange->followers);
    list_append(&pipeline->exchanges, &exchange->link);
    counter_add(&pipeline->traffic.open, 1);
    exchange_own_agent(exchange, agent);
    return exchange;
}

void exchange_start(struct visitor *visitor, struct stream *agent, const struct head *request,
                    const struct connected *connected)
{
    struct exchange *exchange = make(visitor, agent);
    struct err err;

    if (!exchange)
        return;
    exchange->request.head = request;
    bool has_target = target_read(request, connected, visitor->pipeline->catalog, &exchange->arena,
                                  &exchange->target, &err);
    if (!canary_watch(exchange, &err) || !has_target || !buffering_choose_format(exchange, &err))
        exchange_fail(exchange, &err);
    else if (exchange->request.format == FORMAT_OTHER)
        admit(exchange);
    else
        buffering_start(exchange);
}

void exchange_start_direct(struct visitor *visitor, struct stream *agent,
                           const struct origin *origin)
{
    struct exchange *exchange = make(visitor, agent);

    if (!exchange)
        return;
    exchange->is_direct = true;
    exchange->target = (struct target){ .way = WAY_CONNECT, .origin = *origin };
    admit(exchange);
}

void exchange_reject(struct visitor *visitor, struct stream *agent,
                     const struct connected *connected, const struct err *err)
{
    struct exchange *exchange = make(visitor, agent);

    if (!exchange)
        return;
    if (connected) {
        exchange->target.origin = connected->origin;
        exchange->target.password = slice_of(connected->password);
    }
    exchange_fail(exchange, err);
}
