#include "injector/pipeline/pipeline.h"

#include "common/approval.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/spares.h"
#include "injector/pipeline/hold.h"
#include "injector/pipeline/refusal.h"

/* Of the 32 threads that look names up, one token gets so many, divided among the loops. */
#define LOOKUPS_PER_TOKEN 8
#define WARNINGS_PER_TICK 10

bool pipeline_may_warn(struct pipeline *pipeline)
{
    return ++pipeline->warnings <= WARNINGS_PER_TICK;
}

bool pipeline_is_drained(struct pipeline *pipeline)
{
    return list_is_empty(&pipeline->exchanges) && pipeline->entrance_count == 0 &&
           !conn_any_unsent(pipeline->loop);
}

void pipeline_cut_all(struct pipeline *pipeline, const struct err *why)
{
    LIST_EACH (member, &pipeline->exchanges)
        exchange_cut(CONTAINER_OF(member, struct exchange, link), why);
}

void pipeline_end_sandbox(struct pipeline *pipeline, struct sandbox *sandbox)
{
    struct err why;

    sandbox->ended = true;
    describe_token_refusal(&ERR_TOKEN_REVOKED, &why);
    LIST_EACH (member, &pipeline->exchanges) {
        struct exchange *exchange = CONTAINER_OF(member, struct exchange, link);

        if (exchange->sandbox == sandbox)
            exchange_cut(exchange, &why);
    }
}

static void tell_of_unrecorded(struct unrecorded *unrecorded, int64_t now_ms)
{
    if (unrecorded->count == 0 ||
        !allowance_take(&unrecorded->warnings, (struct pace){ 10, 10 * SECOND_MS }, now_ms))
        return;
    log_line(LOG_WARNING, "%u refusals were not recorded, since there were too many; %s%s",
             unrecorded->count,
             unrecorded->token_id[0] ? "the last with a token had " : "none had a known token",
             unrecorded->token_id);
    unrecorded->count = 0;
    unrecorded->token_id[0] = '\0';
}

static void on_tick(struct ticker *ticker)
{
    struct pipeline *pipeline = CONTAINER_OF(ticker, struct pipeline, ticker);

    tell_of_unrecorded(&pipeline->unrecorded, pipeline->loop->now_ms);
    pipeline->warnings = 0;
    grants_tidy(&pipeline->grants);
    spares_trim();

    LIST_EACH (member, &pipeline->exchanges)
        exchange_tick(CONTAINER_OF(member, struct exchange, link));
    renewals_tick(&pipeline->renewals);
    alarms_tick(&pipeline->alarms);
    if (pipeline->loop->stopping && list_is_empty(&pipeline->exchanges))
        ticker_stop(ticker);
}

/* The ids in some news, so that one pass over the exchanges serves however many there are. */
struct named {
    struct map ended, approvals;
};

static void named_free(struct named *named)
{
    map_free(&named->ended, NULL);
    map_free(&named->approvals, NULL);
}

/* False without memory. */
static bool gather(const json_t *changes, struct named *out)
{
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        struct slice id = json_slice(json_object_get(change, "id"));
        bool is_approval = slice_starts(id, S(APPROVAL_ID_PREFIX "_"));
        struct map *set = is_approval ? &out->approvals : &out->ended;

        if ((is_approval || (id.len && json_is_true(json_object_get(change, "ended")))) &&
            !map_get(set, id) && !map_add(set, id, set))
            return false;
    }
    return true;
}

static void cut_if_ended(struct exchange *exchange, const struct map *ended)
{
    const struct slice *text = exchange->record.text;
    struct err why;

    if (map_get(ended, text[RECORD_TOKEN_ID]))
        describe_token_refusal(&ERR_TOKEN_REVOKED, &why);
    else if (map_get(ended, text[RECORD_SCOPE_ID]) || map_get(ended, text[RECORD_SECRET_ID]))
        err_set(&why, &ERR_SCOPE_DENIED, "the scope or secret that allowed this was removed");
    else if (exchange->grant &&
             grant_ancestry_has(exchange->grant, ended, exchange->decision.secret))
        err_set(&why, &ERR_SCOPE_DENIED, "an ancestor of the token, or one of its scopes, ended");
    else
        return;
    exchange_cut(exchange, &why);
}

static void tell(struct exchange *exchange, const struct named *named)
{
    /* One that is not decided yet will see that its grant is stale. */
    if (exchange->stage >= STAGE_PAYING && named->ended.count)
        cut_if_ended(exchange, &named->ended);
    else if (exchange->stage == STAGE_MINTING)
        mint_continue(exchange);
    if (named->approvals.count)
        hold_hear(exchange, &named->approvals);
}

void pipeline_apply(struct pipeline *pipeline, const struct news *news)
{
    OWNED(named_free) struct named named = { 0 };
    struct err why;

    pipeline->catalog = news->catalog;
    pipeline->canaries = news->canaries;
    grants_apply(&pipeline->grants, news);

    if (news->reset) {
        describe_no_broker(&why);
        pipeline_cut_all(pipeline, &why);
    } else if (!gather(news->changes, &named)) {
        err_set(&why, &ERR_INTERNAL, "out of memory");
        pipeline_cut_all(pipeline, &why); /* any of them may have been revoked */
    } else if (json_array_size(news->changes)) {
        LIST_EACH (member, &pipeline->exchanges)
            tell(CONTAINER_OF(member, struct exchange, link), &named);
        if (named.ended.count)
            connect_forget_secrets(pipeline, &named.ended);
    }
}

void pipeline_init(struct pipeline *pipeline, struct loop *loop, const struct services *services)
{
    *pipeline = (struct pipeline){ .loop = loop, .services = services };
    grants_init(&pipeline->grants, loop, services->lanes);
    renewals_init(&pipeline->renewals, loop, services->lanes);
    spender_init(&pipeline->spender, loop, services->lanes);
    alarms_init(&pipeline->alarms, loop, services->lanes);
    pool_init(&pipeline->pool);
    pipeline->lookups = (struct lookups){
        .loop = loop, .most_at_once = size_max(LOOKUPS_PER_TOKEN / services->settings.threads, 1)
    };
    list_init(&pipeline->strangers);
    list_init(&pipeline->exchanges);
    list_init(&pipeline->agent_calls);
    ticker_start(loop, &pipeline->ticker, on_tick);
}

void pipeline_free(struct pipeline *pipeline)
{
    grants_free(&pipeline->grants);
    pool_free(&pipeline->pool);
    lookups_free(&pipeline->lookups);
    map_free(&pipeline->prefers_h2, NULL);
    map_free(&pipeline->leaders, NULL);
}
