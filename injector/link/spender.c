#include "injector/link/spender.h"

#include "common/log.h"

#define MAX_CLAIMS_IN_CALL 256

/* answer is null for a claim that is paid, and NULL if there was none. */
static void settle(struct spender *spender, struct spend *spend, json_t *answer)
{
    list_remove(&spend->link);
    spend->state = json_is_null(answer) ? SPEND_PAID : SPEND_REFUSED;
    spend->refusal = json_incref(answer);
    loop_defer(spender->loop, spend->settled);
}

/* A call that failed may have been paid, so it is never made again. */
static void on_answered(struct task *task)
{
    struct spender *spender = CONTAINER_OF(task, struct spender, answered);
    const struct link_call *call = spender->call;
    const json_t *refusals = call && call->ok ? json_object_get(call->answer, "refusals") : NULL;
    json_t *problem = call && !call->ok && json_is_object(call->answer) ? call->answer : NULL;

    if (call && !call->ok)
        log_failure(LOG_WARNING, "cannot spend from a budget", &call->err);
    LIST_EACH (member, &spender->sent) {
        struct spend *spend = CONTAINER_OF(member, struct spend, link);

        settle(spender, spend, problem ? problem : json_array_get(refusals, spend->index));
    }
    link_call_release(&spender->call);
    if (!list_is_empty(&spender->queued))
        loop_defer(spender->loop, &spender->send);
}

static void send_queued(struct task *task)
{
    struct spender *spender = CONTAINER_OF(task, struct spender, send);

    if (spender->call || list_is_empty(&spender->queued))
        return;

    json_t *claims = json_array();
    for (size_t i = 0; i < MAX_CLAIMS_IN_CALL && !list_is_empty(&spender->queued); i++) {
        struct spend *spend = CONTAINER_OF(list_take_first(&spender->queued), struct spend, link);

        list_append(&spender->sent, &spend->link);
        json_append(&claims, spend->claim);
        spend->claim = NULL;
        spend->index = i;
    }
    spender->call =
        link_call_start(spender->lanes, LANE_BUDGETS, "spend", json_pack("{so}", "claims", claims),
                        spender->loop, &spender->answered);
    if (!spender->call)
        on_answered(&spender->answered);
}

void spender_init(struct spender *spender, struct loop *loop, struct link_lanes *lanes)
{
    *spender = (struct spender){ .loop = loop, .lanes = lanes };
    list_init(&spender->queued);
    list_init(&spender->sent);
    task_init(&spender->send, send_queued);
    task_init(&spender->answered, on_answered);
}

void spender_submit(struct spender *spender, struct spend *spend, json_t *claim,
                    struct task *settled)
{
    *spend = (struct spend){ .state = SPEND_PENDING, .claim = claim, .settled = settled };
    list_append(&spender->queued, &spend->link);
    loop_defer(spender->loop, &spender->send);
}

void spend_free(struct spend *spend)
{
    if (spend->state == SPEND_PENDING)
        list_remove(&spend->link);
    json_decref(spend->claim);
    json_decref(spend->refusal);
    *spend = (struct spend){ 0 };
}
