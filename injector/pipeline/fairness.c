#include "injector/pipeline/fairness.h"

#include <stdio.h>

#include "common/clock.h"
#include "common/policy/limits.h"
#include "injector/errors.h"
#include "injector/pipeline/exchange.h"

/* For a thread. The token may be in the body, so anyone who can connect can use some of this. */
#define STRANGERS_BODY_BYTES (32 * MIB)
#define BODY_SHARES 4 /* that fit in the process */
/* Of a token's requests, one in so many may lie unread. Each fills its buffers. */
#define UNREAD_DIVISOR 8
#define UNREAD_AFTER_TICKS 4
/* A token gets this part of a crowded spool at once, and as much again each minute. */
#define SPOOL_DIVISOR 16

static const struct pace TOKEN_REFUSALS = { 10000, 10 }, ANONYMOUS_REFUSALS = { 2000, SECOND_MS };
/* Every thread's handshakes wait while one is made. */
static const struct pace CERTIFICATES = { 1000, 40 };
/* Decisions are paid for in whole units, so an ordinary one is free. */
#define WORK_UNIT (32 * KIB)
static const struct pace WORK_UNITS = { 2048, 2 };

static struct usage all_body_bytes;
/* Apart, so that noise cannot hide the use of a revoked token. */
static struct allowance anonymous_records, dead_token_records;

static const struct caps *caps_of(const struct exchange *exchange)
{
    return &exchange->pipeline->services->settings.caps;
}

void describe_too_many_calls(struct err *err)
{
    err_set(err, &ERR_OVERLOADED,
            "too many requests are waiting for the broker, or memory is short");
    err_set_hint(err, "Nothing was sent. Try again in a moment.");
}

/* Bodies. */

static void describe_no_room(struct err *err)
{
    err_set(err, &ERR_OVERLOADED, "too many large bodies are being read at once");
    err_set_hint(err, "Nothing was sent. Try again in a moment. An admin can raise "
                      "injector.limits.body_mb_per_token.");
}

static bool take_from_share(const struct exchange *exchange, struct share *share, size_t len)
{
    size_t limit = caps_of(exchange)->body_bytes;

    if (!usage_take(&share->body_bytes, len, limit))
        return false;
    if (usage_take(&all_body_bytes, len, BODY_SHARES * limit))
        return true;
    usage_give(&share->body_bytes, len);
    return false;
}

/* The oldest make way, so that those who stall cannot keep a newcomer from showing its token. */
static bool take_from_strangers(struct exchange *exchange, size_t len)
{
    struct pipeline *pipeline = exchange->pipeline;
    struct err err;

    LIST_EACH (member, &pipeline->exchanges) {
        struct exchange *other = CONTAINER_OF(member, struct exchange, link);

        if (pipeline->strangers_body_bytes + len <= STRANGERS_BODY_BYTES)
            break;
        if (other == exchange || other->holding.share || other->holding.body_bytes == 0 ||
            other->stage != STAGE_BUFFERING)
            continue;
        err_set(&err, &ERR_OVERLOADED, "too many bodies that have shown no token are being read");
        err_set_hint(&err, "Nothing was sent. Send it again, without a pause.");
        exchange_fail(other, &err);
        buffering_free(other);
    }
    if (pipeline->strangers_body_bytes + len > STRANGERS_BODY_BYTES)
        return false;
    pipeline->strangers_body_bytes += len;
    return true;
}

bool fairness_take_room(struct exchange *exchange, size_t len, struct err *err)
{
    struct holding *holding = &exchange->holding;

    if (!(holding->share ? take_from_share(exchange, holding->share, len)
                         : take_from_strangers(exchange, len))) {
        describe_no_room(err);
        return false;
    }
    holding->body_bytes += len;
    return true;
}

void fairness_give_room(struct exchange *exchange, size_t len)
{
    struct holding *holding = &exchange->holding;

    holding->body_bytes -= len;
    if (!holding->share) {
        exchange->pipeline->strangers_body_bytes -= len;
    } else if (len) {
        usage_give(&holding->share->body_bytes, len);
        usage_give(&all_body_bytes, len);
    }
}

/* Requests. */

static void forget_unread(struct holding *holding)
{
    if (holding->unread_ticks == UNREAD_AFTER_TICKS)
        usage_give(&holding->share->unread_responses, 1);
    holding->unread_ticks = 0;
}

void fairness_release(struct exchange *exchange)
{
    struct holding *holding = &exchange->holding;

    if (!holding->share)
        return;
    forget_unread(holding);
    fairness_pay_for_work(exchange);
    usage_give(&holding->share->requests, 1);
    share_release(&holding->share);
}

bool fairness_admit(struct exchange *exchange, struct share *share, struct err *err)
{
    struct holding *holding = &exchange->holding;
    size_t limit = caps_of(exchange)->requests, body_bytes = holding->body_bytes;

    if (holding->share == share)
        return true;
    if (!visitor_vouch(exchange->visitor, share, err))
        return false;
    if (!usage_take(&share->requests, 1, limit)) {
        err_set(err, &ERR_TOO_MANY_REQUESTS,
                "the token and its family have %zu requests open already", limit);
        err->retry_after_seconds = 1;
        return fail_hint(err, "Nothing was sent. Try again when some have ended. An admin can "
                              "raise injector.limits.requests_per_token.");
    }
    if (body_bytes && !take_from_share(exchange, share, body_bytes)) {
        usage_give(&share->requests, 1);
        describe_no_room(err);
        return false;
    }
    fairness_give_room(exchange, body_bytes);
    fairness_release(exchange);
    holding->share = share_keep(share);
    holding->body_bytes = body_bytes;
    return true;
}

bool fairness_admit_early(struct exchange *exchange, struct err *err)
{
    return exchange->holding.share || !exchange->visitor->share ||
           fairness_admit(exchange, exchange->visitor->share, err);
}

bool fairness_may_pose(struct exchange *exchange, struct err *err)
{
    struct pipeline *pipeline = exchange->pipeline;
    struct share *share = exchange->visitor->share;

    if (authority_has_leaf(pipeline->services->authority, exchange->target.origin.host) ||
        allowance_take(share ? &share->certificates : &pipeline->strangers_certificates,
                       CERTIFICATES, pipeline->loop->now_ms))
        return true;
    err_set(err, &ERR_RATE_LIMITED, "too many new hosts have been asked for in a short time");
    err->retry_after_seconds = 1;
    return fail_hint(err, "Nothing was sent. Try again in a moment.");
}

bool fairness_may_decide(const struct exchange *exchange, struct err *err)
{
    const struct share *share = exchange->holding.share;

    if (!share ||
        !allowance_is_in_debt(&share->decisions, WORK_UNITS, exchange->pipeline->loop->now_ms))
        return true;
    err_set(err, &ERR_RATE_LIMITED,
            "the requests of the token and its family take too long to compare with their rules");
    err->retry_after_seconds = 2;
    return fail_hint(err, "Nothing was sent. Try again in a moment, with shorter paths or with "
                          "rules that have fewer wildcards.");
}

void fairness_pay_for_work(struct exchange *exchange)
{
    struct holding *holding = &exchange->holding;

    if (holding->share && holding->unpaid_work >= WORK_UNIT)
        allowance_charge(&holding->share->decisions, WORK_UNITS,
                         (int64_t)(holding->unpaid_work / WORK_UNIT),
                         exchange->pipeline->loop->now_ms);
    holding->unpaid_work = 0;
}

void fairness_tick(struct exchange *exchange)
{
    struct holding *holding = &exchange->holding;
    uint64_t delivered = exchange->record.result.bytes_down;
    size_t limit = size_max(caps_of(exchange)->requests / UNREAD_DIVISOR, 1);
    struct err err;

    if (!exchange->upstream || !exchange->upstream->paused ||
        delivered != holding->delivered_at_tick) {
        holding->delivered_at_tick = delivered;
        forget_unread(holding);
    } else if (holding->unread_ticks < UNREAD_AFTER_TICKS &&
               ++holding->unread_ticks == UNREAD_AFTER_TICKS &&
               !usage_take(&holding->share->unread_responses, 1, limit)) {
        holding->unread_ticks = 0;
        err_set(&err, &ERR_TOO_MANY_REQUESTS,
                "the token and its family leave %zu responses unread already", limit);
        exchange_cut(exchange, &err);
    }
}

/* Records. */

static struct share *answerable_share(const struct exchange *exchange)
{
    if (exchange->holding.share)
        return exchange->holding.share;
    if (!exchange->sandbox && exchange->grant && exchange->grant->share)
        return exchange->grant->share;
    return exchange->visitor->share;
}

bool fairness_may_spool(struct exchange *exchange)
{
    const struct services *services = exchange->pipeline->services;

    if (!spool_is_crowded(services->spool))
        return true;
    struct share *share = answerable_share(exchange);
    int64_t burst = (int64_t)(services->settings.spool_limit / SPOOL_DIVISOR / RECORD_MAX_SIZE);
    const struct pace pace = { burst, MINUTE_MS / burst + 1 };

    return share && allowance_take(&share->crowded_records, pace, exchange->pipeline->loop->now_ms);
}

bool fairness_may_record_refusal(struct exchange *exchange)
{
    struct pipeline *pipeline = exchange->pipeline;
    struct slice token_id = exchange->record.text[RECORD_TOKEN_ID];
    struct share *share = answerable_share(exchange);
    struct allowance *allowance = share          ? &share->refusal_records
                                  : token_id.len ? &dead_token_records
                                                 : &anonymous_records;

    if (allowance_take(allowance, share || token_id.len ? TOKEN_REFUSALS : ANONYMOUS_REFUSALS,
                       pipeline->loop->now_ms) &&
        fairness_may_spool(exchange))
        return true;
    counter_add(&pipeline->traffic.unrecorded, 1);
    pipeline->unrecorded.count++;
    if (token_id.len)
        snprintf(pipeline->unrecorded.token_id, ID_SIZE, "%.*s", SLICE_ARG(token_id));
    return false;
}
