#include "injector/pipeline/hold.h"

#include <stdlib.h>

#include "common/approval.h"
#include "common/clock.h"
#include "common/minting.h"
#include "injector/pipeline/refusal.h"

_Static_assert(sizeof(((struct err *)0)->approval_id) == ID_SIZE, "an error can name an approval");

enum hold_state {
    HOLD_IDLE, /* the broker is to be asked */
    HOLD_ASKING,
    HOLD_PENDING,
    HOLD_APPROVED, /* and the broker has marked the approval as used */
    HOLD_GIVING_BACK,
};

/* It outlives its exchange while the broker may yet answer with an approval to give back. */
struct hold {
    struct exchange *exchange; /* or NULL, and then the ticker runs */
    struct loop *loop;
    struct link_lanes *lanes;
    struct ticker ticker;
    enum hold_state state;
    struct link_call *call;
    struct task answered;
    bool may_have_missed_news;
    int64_t deadline_ms; /* 0 until the broker has said how long to wait */
    char id[ID_SIZE], request_id[ID_SIZE], digest[HOLD_DIGEST_SIZE];
    struct err refusal; /* while giving back */
};

static bool start_call(struct hold *hold, const void *party, enum hold_state state,
                       const char *route, json_t *request)
{
    hold->state = state;
    hold->call = link_call_start_for(party, hold->lanes, LANE_APPROVALS, route, request, hold->loop,
                                     &hold->answered);
    return hold->call != NULL;
}

static bool start_giving_back(struct hold *hold)
{
    return start_call(hold, NULL, HOLD_GIVING_BACK, "give-back",
                      json_pack("{ss ss}", "id", hold->id, "request_id", hold->request_id));
}

/* If giving back fails, the approval stays used: a person is asked again. */
static void destroy(struct hold *hold)
{
    if (hold->state == HOLD_APPROVED && !hold->loop->stopping)
        start_giving_back(hold);
    link_call_release(&hold->call);
    task_cancel(&hold->answered);
    ticker_stop(&hold->ticker);
    free(hold);
}

static void on_orphan_tick(struct ticker *ticker)
{
    struct hold *hold = CONTAINER_OF(ticker, struct hold, ticker);

    if (hold->loop->stopping)
        destroy(hold);
}

void hold_release(struct exchange *exchange)
{
    struct hold *hold = exchange->hold;

    if (!hold)
        return;
    exchange->hold = NULL;
    hold->exchange = NULL;
    if (hold->state == HOLD_APPROVED && exchange->record.result.allowed &&
        exchange->record.result.outcome != OUTCOME_REFUSED)
        hold->state = HOLD_IDLE;
    if (hold->state == HOLD_ASKING && !hold->loop->stopping)
        ticker_start(hold->loop, &hold->ticker, on_orphan_tick);
    else
        destroy(hold);
}

static void refuse_if_late(struct exchange *exchange)
{
    const struct hold *hold = exchange->hold;
    struct err err;

    if (hold->loop->now_ms < hold->deadline_ms)
        return;
    err_set(&err, &ERR_APPROVAL_REQUIRED, "the request needs a person's approval (%s)", hold->id);
    err_set_hint(&err,
                 "Nothing was sent. Ask them to look at `locum approval show %s`. Once they have "
                 "approved it, send exactly the same request again.",
                 hold->id);
    memcpy(err.approval_id, hold->id, sizeof(err.approval_id));
    exchange_fail(exchange, &err);
}

static void describe_denial(const struct hold *hold, const json_t *answer, struct err *err)
{
    struct slice reason = json_slice(json_object_get(answer, "reason"));

    err_set(err, &ERR_APPROVAL_DENIED, "a person denied the request (%s)%s%.*s", hold->id,
            reason.len ? ": " : "", SLICE_ARG(reason));
    err_set_hint(err, "Nothing was sent. The same request will get the same answer.");
    memcpy(err->approval_id, hold->id, sizeof(err->approval_id));
}

static void describe_problem(const json_t *problem, struct err *err)
{
    struct slice code = json_slice(json_object_get(problem, "code"));

    if (slice_is(code, ERR_TOO_MANY_APPROVALS.code)) {
        describe_brokers_refusal(&ERR_TOO_MANY_APPROVALS, problem, err);
    } else if (slice_is(code, ERR_TOKEN_REVOKED.code)) {
        describe_token_refusal(&ERR_TOKEN_REVOKED, err);
    } else {
        describe_broker_failure(code, err);
    }
}

/* Sets the state. False if the answer is a refusal. */
static bool read_answer(struct hold *hold, struct err *err)
{
    const json_t *answer = hold->call->answer;
    struct slice state = json_slice(json_object_get(answer, "state"));

    hold->state = HOLD_IDLE;
    if (!hold->call->ok ||
        !slice_to_string(json_slice(json_object_get(answer, "id")), hold->id, ID_SIZE)) {
        describe_problem(answer, err);
        return false;
    }
    if (hold->deadline_ms == 0)
        hold->deadline_ms =
            hold->loop->now_ms + json_integer_value(json_object_get(answer, "wait_ms"));
    if (slice_is(state, "used")) {
        hold->state = HOLD_APPROVED;
    } else if (!slice_is(state, "pending")) {
        describe_denial(hold, answer, err);
        return false;
    } else if (!hold->may_have_missed_news || hold->loop->now_ms >= hold->deadline_ms) {
        hold->state = HOLD_PENDING;
    }
    return true;
}

static void on_answer(struct task *task)
{
    struct hold *hold = CONTAINER_OF(task, struct hold, answered);
    struct exchange *exchange = hold->exchange;
    struct err err = hold->refusal;
    bool goes_on = hold->state == HOLD_ASKING && read_answer(hold, &err);

    link_call_release(&hold->call);
    if (!exchange) {
        destroy(hold);
        return;
    }
    if (exchange->stage != STAGE_HELD)
        return; /* it is ending for another reason */
    if (!goes_on)
        exchange_fail(exchange, &err);
    else if (hold->state != HOLD_PENDING)
        exchange_judge_again(exchange);
    else
        refuse_if_late(exchange);
}

static bool make(struct exchange *exchange, const char digest[HOLD_DIGEST_SIZE], struct err *err)
{
    struct hold *hold = calloc(1, sizeof(*hold));

    if (!hold)
        return fail_memory(err);
    hold->exchange = exchange;
    hold->loop = exchange->pipeline->loop;
    hold->lanes = exchange->pipeline->services->lanes;
    list_init(&hold->ticker.link);
    task_init(&hold->answered, on_answer);
    memcpy(hold->digest, digest, HOLD_DIGEST_SIZE);
    memcpy(hold->request_id, audit_request_id(exchange).ptr, ID_SIZE);
    exchange->hold = hold;
    return true;
}

static bool ask(struct exchange *exchange, const struct places *places, struct err *err)
{
    struct hold *hold = exchange->hold;
    json_t *details = NULL;

    hold->may_have_missed_news = false;
    if (!hold_details(exchange, places, &details, err))
        return false;
    if (start_call(hold, exchange->holding.share, HOLD_ASKING, "hold",
                   json_pack("{ss ss so}", "token_id", exchange->grant->token->id, "digest",
                             hold->digest, "details", details)))
        return true;
    hold->state = HOLD_IDLE;
    describe_too_many_calls(err);
    return false;
}

static bool advance(struct exchange *exchange, const struct places *places, struct err *err)
{
    char digest[HOLD_DIGEST_SIZE];

    if (!hold_digest(exchange, digest, err))
        return false;
    /* An edit to a scope can send it with another secret than the approver saw. */
    if (exchange->hold && strcmp(exchange->hold->digest, digest) != 0)
        hold_release(exchange);
    if (!exchange->hold && !make(exchange, digest, err))
        return false;
    return exchange->hold->state != HOLD_IDLE || ask(exchange, places, err);
}

/* git sends this before a large pack, to see whether it may. It has no commands. Only the rule can
 * say that this is git: another server may ignore the path's end and the body, and act. */
static bool is_git_probe(const struct exchange *exchange)
{
    const struct decision *decision = &exchange->decision;

    return buffering_push(exchange) && exchange->request_ended && exchange->target.query.len == 0 &&
           slice_is(exchange->request.body, "0000") && !decision->overrides_method &&
           slice_ends(slice_of(decision->approve_rule->path.text), S("/git-receive-pack"));
}

bool hold_until_approved(struct exchange *exchange, const struct places *places)
{
    struct err err;

    if (!buffering_is_done(exchange)) {
        exchange_forget_decision(exchange);
        buffering_start(exchange);
        return false;
    }
    if (is_git_probe(exchange))
        return true;
    exchange->record.text[RECORD_RULE] = slice_of(exchange->decision.approve_rule->text);
    if (!advance(exchange, places, &err)) {
        exchange_fail(exchange, &err);
        return false;
    }
    if (exchange->hold->state == HOLD_APPROVED)
        return true;
    exchange->stage = STAGE_HELD;
    return false;
}

void hold_tick(struct exchange *exchange)
{
    const struct pipeline *pipeline = exchange->pipeline;

    if (exchange->hold->state != HOLD_PENDING)
        return; /* a call is under way, and has its own deadline */
    if (!lease_is_held(pipeline->services->lease, pipeline->loop->now_ms) ||
        grant_is_worn_out(exchange->grant, clock_wall_ms()))
        exchange_judge_again(exchange);
    else
        refuse_if_late(exchange);
}

void hold_hear(struct exchange *exchange, const struct map *ids)
{
    struct hold *hold = exchange->hold;

    if (!hold)
        return;
    if (hold->state == HOLD_ASKING) {
        /* The answer may be older than this news, and names the id only when it comes. */
        hold->may_have_missed_news = true;
    } else if (hold->state == HOLD_PENDING && map_get(ids, slice_of(hold->id))) {
        hold->state = HOLD_IDLE;
        if (exchange->stage == STAGE_HELD)
            exchange_judge_again(exchange);
    }
}

static bool is_refusal_before_sending(const struct exchange *exchange, const struct err *err)
{
    if (exchange->stage == STAGE_MINTING)
        return mint_error_named(slice_of(err->kind->code)) != NULL;
    return (exchange->stage == STAGE_WAITING || exchange->stage == STAGE_PAYING) &&
           (err->kind->status == 403 || err->kind->status == 429);
}

bool hold_delays_refusal(struct exchange *exchange, const struct err *err)
{
    struct hold *hold = exchange->hold;

    if (!hold || hold->state != HOLD_APPROVED || !is_refusal_before_sending(exchange, err) ||
        !start_giving_back(hold))
        return false;
    hold->refusal = *err;
    exchange->stage = STAGE_HELD;
    return true;
}
