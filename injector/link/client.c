#include "injector/link/client.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/locked.h"
#include "common/minting.h"
#include "injector/errors.h"
#include "injector/health.h"
#include "injector/link/transfer.h"

#define LOGIN_PREFIX "Authorization: Bearer "
#define LOGIN_SIZE (sizeof(LOGIN_PREFIX) + LINK_KEY_MAX_LEN)
#define REQUEST_MAX_SIZE (4 * MIB)
#define ANSWER_MAX_SIZE (256 * MIB) /* the catalog has every secret's definition */

/* Those that do no harm if they arrive twice. A second spend would be paid for again, a second
 * hold would find its approval used, and a second call for an agent might issue a second token. */
static const char *const REPEATABLE_ROUTES[] = {
    "hello",   "certificate", "lease",  "resolve",   "mint",
    "records", "abandon",     "canary", "give-back", "leave",
};

struct link_client {
    struct brokers *brokers; /* NULL under a broker of its own */
    struct transfer *transfer;
    bool is_pinned;
    unsigned pinned_to;
};

enum result {
    DONE,
    REFUSED,      /* as any broker would */
    NOT_RECEIVED, /* it has surely had no effect */
    LOST,         /* the broker or the way to it failed, at who knows which point */
};

bool link_target_set_key(struct link_target *target, struct slice key, struct err *err)
{
    target->login = locked_take(LOGIN_SIZE);
    if (!target->login)
        return fail_memory(err);
    snprintf(target->login, LOGIN_SIZE, LOGIN_PREFIX "%.*s", SLICE_ARG(key));
    return true;
}

void link_target_forget_key(struct link_target *target)
{
    locked_give(target->login, LOGIN_SIZE);
    target->login = NULL;
}

bool link_client_open(const struct link_target *target, struct link_client **out, struct err *err)
{
    *out = calloc(1, sizeof(**out));
    if (!*out)
        return fail_memory(err);
    (*out)->brokers = target->brokers;
    if (transfer_open(target, &(*out)->transfer, err))
        return true;
    link_client_close(out);
    return false;
}

void link_client_close(struct link_client **client)
{
    if (*client)
        transfer_close(&(*client)->transfer);
    free(*client);
    *client = NULL;
}

void link_client_cancel(struct link_client *client)
{
    transfer_cancel(client->transfer);
}

bool link_client_is_cancelled(struct link_client *client)
{
    return transfer_is_cancelled(client->transfer);
}

void link_client_pause(struct link_client *client, int64_t ms)
{
    transfer_pause(client->transfer, ms);
}

void link_client_pin(struct link_client *client, unsigned broker)
{
    client->is_pinned = true;
    client->pinned_to = broker;
}

static bool is_repeatable(struct slice route)
{
    struct slice name = slice_take_until(&route, '?');

    for (size_t i = 0; i < COUNT(REPEATABLE_ROUTES); i++) {
        if (slice_is(name, REPEATABLE_ROUTES[i]))
            return true;
    }
    return false;
}

static enum result judge_refusal(const struct link_client *client, long status, json_t **answer,
                                 struct err *err)
{
    struct slice code = json_slice(json_object_get(*answer, "code"));

    err_set(err, &ERR_BROKER_UNAVAILABLE, "the broker answered %ld: %.*s", status,
            SLICE_ARG(json_slice(json_object_get(*answer, "detail"))));
    err_set_hint(err, "%.*s", SLICE_ARG(json_slice(json_object_get(*answer, "hint"))));
    if (client->brokers && slice_is(code, "unauthenticated")) {
        json_release(answer); /* it is no verdict on what the agent asked */
        err_set(err, &ERR_BROKER_UNAVAILABLE, "the broker does not accept this injector's key");
        err_set_hint(err, "Give it the entry that `locum-injector --enrol NAME` prints, and "
                          "restart it. The port in join.brokers must be its link.listen.");
        return NOT_RECEIVED;
    }
    if (client->brokers && status == 404 && !err->hint[0])
        err_set_hint(err, "The port in join.brokers must be the broker's link.listen.");
    return status >= 500 && !mint_error_named(code) ? LOST : REFUSED;
}

static enum result try_once(struct link_client *client, struct attempt *attempt, json_t **answer,
                            struct err *err)
{
    OWNED(buf_free) struct buf received = BUF(ANSWER_MAX_SIZE);

    json_release(answer);
    if (!transfer_run(client->transfer, attempt, &received, err))
        return attempt->was_sent ? LOST : NOT_RECEIVED;
    if (!json_parse(buf_slice(&received), answer, err)) {
        err_set(err, &ERR_BROKER_UNAVAILABLE, "the broker's answer (%ld) cannot be read",
                attempt->status);
        if (client->brokers)
            err_set_hint(err, "The port in join.brokers must be the broker's link.listen.");
        return LOST;
    }
    return attempt->status == 200 ? DONE : judge_refusal(client, attempt->status, answer, err);
}

/* Tries each broker in turn, and starts over whenever the lease's thread has found a live one. */
static enum result try_each(struct link_client *client, struct attempt *attempt, json_t **answer,
                            struct err *err)
{
    const size_t count = client->brokers->join->broker_count;
    const int64_t deadline_ms = clock_steady_ms() + attempt->timeout_ms;
    struct broker_choice first = brokers_chosen(client->brokers);

    attempt->follows_lease = true;
    for (size_t tried = 0;;) {
        attempt->broker = (unsigned)((first.index + tried++) % count);
        enum result result = try_once(client, attempt, answer, err);
        struct broker_choice now = brokers_chosen(client->brokers);

        if (now.term != first.term) {
            first = now;
            tried = 0;
        }
        attempt->timeout_ms = deadline_ms - clock_steady_ms();
        if (!(result == NOT_RECEIVED || (result == LOST && attempt->is_repeatable)) ||
            tried == count || attempt->timeout_ms <= 0 || link_client_is_cancelled(client))
            return result;
    }
}

static bool post(struct link_client *client, struct attempt *attempt, json_t **answer,
                 struct err *err)
{
    attempt->is_repeatable = is_repeatable(slice_of(attempt->route));
    attempt->broker = client->pinned_to;

    enum result result = client->brokers && !client->is_pinned
                             ? try_each(client, attempt, answer, err)
                             : try_once(client, attempt, answer, err);
    if (result != DONE && result != REFUSED && !link_client_is_cancelled(client))
        health_note_link_failure();
    return result == DONE;
}

bool link_post_bytes(struct link_client *client, const char *route, struct slice body,
                     int64_t timeout_ms, json_t **answer, struct err *err)
{
    struct attempt attempt = { .route = route, .body = body, .timeout_ms = timeout_ms };

    *answer = NULL;
    return post(client, &attempt, answer, err);
}

bool link_post(struct link_client *client, const char *route, json_t *request, int64_t timeout_ms,
               json_t **answer, struct err *err)
{
    OWNED(buf_free) struct buf body = BUF(REQUEST_MAX_SIZE);

    *answer = NULL;
    json_write(request, &body);
    json_decref(request);
    if (!buf_ok(&body))
        return fail_memory(err);

    struct attempt attempt = {
        .route = route, .body = buf_slice(&body), .is_json = true, .timeout_ms = timeout_ms
    };
    return post(client, &attempt, answer, err);
}
