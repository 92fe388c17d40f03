#include "injector/pipeline/mint.h"

#include "common/clock.h"
#include "common/minting.h"
#include "injector/pipeline/exchange.h"
#include "injector/pipeline/refusal.h"

#define MAX_WAIT_MS (90 * SECOND_MS)
#define ASK_AGAIN_MS (2 * SECOND_MS) /* in case no mint was started, or it could not be stored */
#define NOTE_USE_EVERY_MS SECOND_MS
#define MAX_REFETCHES 8

static struct fact *decided_secret(const struct exchange *exchange)
{
    const struct grant *grant = exchange->grant;

    for (size_t i = 0; exchange->decision.inject && i < grant->secret_count; i++) {
        if (grant->secrets[i]->secret == exchange->decision.secret)
            return grant->secrets[i];
    }
    return NULL;
}

static void give_up(struct exchange *exchange, const char *why)
{
    const char *name = exchange->decision.secret->name;
    struct err err;

    err_set(&err, &ERR_MINT_FAILED, "secret '%s': %s", name, why);
    err_set_hint(&err,
                 "Nothing was sent. Try again. If it lasts, an admin can check "
                 "`locum secret show %s`.",
                 name);
    exchange_fail(exchange, &err);
}

static void ask(struct exchange *exchange)
{
    struct mint_state *mint = &exchange->mint;
    struct pipeline *pipeline = exchange->pipeline;
    const struct minted *minted = mint->use.minted;

    mint->asked_ms = pipeline->loop->now_ms;
    if (mint->began_ms == 0) {
        mint->began_ms = mint->asked_ms;
        mint->began_wall_ms = clock_wall_ms();
    }
    if (mint->asked_ms - mint->began_ms > MAX_WAIT_MS) {
        give_up(exchange, "no credential came in time");
        return;
    }
    if (mint->refetch_count > MAX_REFETCHES) {
        give_up(exchange, "its credentials expire before they can be used");
        return;
    }
    exchange->stage = STAGE_MINTING;
    mint->call =
        link_call_start_for(exchange->holding.share, pipeline->services->lanes, LANE_MINTS, "mint",
                            mint_request(mint->use.credential, mint->use.scope->id,
                                         minted ? minted->id : NULL, mint->began_wall_ms),
                            pipeline->loop, &exchange->next_step);
    if (!mint->call) {
        struct err err;

        describe_too_many_calls(&err);
        exchange_fail(exchange, &err);
    }
}

bool mint_has_values(struct exchange *exchange)
{
    struct fact *secret = decided_secret(exchange);
    const struct scope *scope = exchange->decision.narrowed_by;
    int64_t now_ms = exchange->pipeline->loop->now_ms;

    if (!secret || !secret->is_minted) {
        exchange->injected = secret;
        return true;
    }

    struct minted *minted = fact_minted_for(secret, scope->mint_digest, clock_wall_ms());
    exchange->mint.use = (struct minted_use){ exchange->credential, scope, minted };
    if (!minted || minted->was_rejected) {
        ask(exchange);
        return false;
    }
    if (now_ms >= minted->next_note_ms) {
        minted->next_note_ms = now_ms + NOTE_USE_EVERY_MS;
        renewals_note(&exchange->pipeline->renewals, &exchange->mint.use);
    }
    exchange->injected = &minted->to_inject;
    return true;
}

/* False if it is the request's answer. Otherwise the broker knows something that the grant does
 * not, such as that the token was revoked, and the next grant will say. */
static bool may_go_on_after(const json_t *problem, struct err *err)
{
    struct slice code = json_slice(json_object_get(problem, "code"));
    const struct err_kind *kind = mint_error_named(code);

    if (kind) {
        describe_brokers_refusal(kind, problem, err);
        return false;
    }
    describe_no_broker(err);
    return slice_starts(code, S("token_")) || slice_is(code, ERR_NOT_FOUND.code);
}

static bool take_answer(struct exchange *exchange, struct err *err)
{
    const struct link_call *call = exchange->mint.call;
    const struct fact *secret = decided_secret(exchange);

    if (!call->ok && !may_go_on_after(call->answer, err))
        return false;
    if (slice_is(json_slice(json_object_get(call->answer, "state")), "pending"))
        return true;
    exchange->mint.refetch_count++;
    if (!fact_is_stale(secret))
        facts_make_stale(secret->table, slice_of(secret->id));
    return true;
}

void mint_continue(struct exchange *exchange)
{
    const struct pipeline *pipeline = exchange->pipeline;
    struct mint_state *mint = &exchange->mint;
    struct err err;

    if (mint->call) {
        if (!link_call_is_answered(mint->call))
            return; /* it has its own deadline */

        bool goes_on = take_answer(exchange, &err);
        link_call_release(&mint->call);
        task_cancel(&exchange->next_step);
        if (!goes_on) {
            exchange_fail(exchange, &err);
            return;
        }
    }
    if (!lease_is_held(pipeline->services->lease, pipeline->loop->now_ms) ||
        grant_is_worn_out(exchange->grant, clock_wall_ms()))
        exchange_judge_again(exchange);
    else if (pipeline->loop->now_ms - mint->asked_ms >= ASK_AGAIN_MS)
        ask(exchange);
}

void mint_note_rejection(struct exchange *exchange)
{
    const struct minted_use *use = &exchange->mint.use;

    if (!use->minted || use->minted->was_rejected ||
        clock_wall_ms() < use->minted->rejectable_from_ms)
        return;
    use->minted->was_rejected = true;
    renewals_note(&exchange->pipeline->renewals, use);
}
