#include "injector/pipeline/spend.h"

#include "common/policy/charges.h"
#include "injector/pipeline/refusal.h"

/* What the broker is to charge: JSON's null if no limit applies, NULL without memory. */
static json_t *make_claim(const struct exchange *exchange, const struct policy *policy,
                          const struct policy_request *request)
{
    const struct grant *grant = exchange->grant;

    if (!grant->is_limited && !policy_has_ceilings(policy))
        return json_null();

    OWNED(json_release)
    json_t *ids =
        policy_charged_scopes(policy, exchange->decision.secret, &exchange->target.origin, request);
    if (ids && json_array_size(ids) == 0 && !grant->is_limited)
        return json_null();
    return json_pack("{ss sO}", "token_id", grant->token->id, "scope_ids", ids);
}

static void read_refusal(const json_t *refusal, struct err *err)
{
    struct slice code = json_slice(json_object_get(refusal, "code"));
    const struct err_kind *kind =
        slice_is(code, ERR_RATE_LIMITED.code) ? &ERR_RATE_LIMITED : &ERR_BUDGET_EXHAUSTED;

    if (!slice_is(code, kind->code)) {
        describe_broker_failure(code, err);
        return;
    }
    describe_brokers_refusal(kind, refusal, err);
}

static void record_and_connect(struct exchange *exchange)
{
    struct err err;

    if (audit_begin(exchange, &err))
        connect_upstream(exchange);
    else
        exchange_fail(exchange, &err);
}

void spend_and_connect(struct exchange *exchange, const struct policy *policy,
                       const struct policy_request *request)
{
    json_t *claim = make_claim(exchange, policy, request);

    fairness_pay_for_work(exchange);
    if (!claim) {
        exchange_fail_for_memory(exchange);
    } else if (json_is_null(claim)) {
        record_and_connect(exchange);
    } else {
        exchange->stage = STAGE_PAYING;
        spender_submit(&exchange->pipeline->spender, &exchange->spend, claim, &exchange->next_step);
    }
}

void spend_continue(struct exchange *exchange)
{
    struct err err;

    if (exchange->spend.state == SPEND_REFUSED) {
        read_refusal(exchange->spend.refusal, &err);
        exchange_fail(exchange, &err);
    } else if (exchange->spend.state == SPEND_PAID && exchange_check_lease(exchange)) {
        record_and_connect(exchange);
    }
}
