#include "clients/run/renewal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "clients/output.h"
#include "common/clock.h"

#define TICK_MS 250
#define CALL_TIMEOUT_MS (10 * SECOND_MS)
#define RENEWALS_PER_TTL 3 /* so that two thirds of its time are left for trying again */

/* Waits in short steps and watches both clocks, since timers stand still while a machine sleeps
 * and the broker judges expiry by the wall clock. False once it is to stop. */
static bool wait_for(struct renewal *renewal, int64_t ms)
{
    int64_t steady_end = clock_steady_ms() + ms, wall_end = clock_wall_ms() + ms;
    struct pollfd wake = { .fd = renewal->wake[0], .events = POLLIN };

    while (!renewal->stopping && clock_steady_ms() < steady_end && clock_wall_ms() < wall_end)
        poll(&wake, 1, (int)int64_min(ms, TICK_MS));
    return !renewal->stopping;
}

/* Leaves ttl_ms as it is if token has none. */
static bool read_ttl(struct renewal *renewal, const json_t *token, struct err *err)
{
    int64_t seconds = renewal->ttl_ms / SECOND_MS;

    if (!json_get_int(token, "ttl_seconds", 1, INT64_MAX / 2 / SECOND_MS, &seconds, err))
        return fail_context(err, "the broker's answer");
    renewal->ttl_ms = seconds * SECOND_MS;
    return true;
}

/* The answer sets the pace, since a scope's ceiling may have been lowered. */
static bool renew(struct renewal *renewal, struct err *err)
{
    OWNED(json_release) json_t *token = NULL;

    return api_call_item(&renewal->api, "POST", "/v1/tokens", renewal->token_id, "renew", NULL,
                         &token, err) &&
           read_ttl(renewal, token, err);
}

static int64_t pause_ms(const struct renewal *renewal, bool failing)
{
    int64_t period_ms = renewal->ttl_ms / RENEWALS_PER_TTL;

    return failing && period_ms > SECOND_MS ? SECOND_MS : period_ms;
}

static void *keep_alive(void *argument)
{
    struct renewal *renewal = argument;
    bool failing = false;
    struct err err;

    while (wait_for(renewal, pause_ms(renewal, failing))) {
        bool renewed = renew(renewal, &err);

        if (renewal->stopping)
            break;
        if (!renewed && !api_failure_may_pass(&err)) {
            print_warning("token %s can no longer be renewed: %s", renewal->token_id, err.message);
            renewal->lost = true;
            break;
        }
        if (!renewed && !failing)
            print_warning("cannot renew token %s, and will keep trying: %s", renewal->token_id,
                          err.message);
        failing = !renewed;
    }
    return NULL;
}

bool renewal_start(const struct api *api, const json_t *token, struct renewal *out, struct err *err)
{
    *out = (struct renewal){ .api = *api };
    out->api.cancel = &out->stopping;
    out->api.timeout_ms = CALL_TIMEOUT_MS;
    if (!json_need_string(token, "id", &out->token_id, err))
        return fail_context(err, "the broker's answer");
    if (!read_ttl(out, token, err))
        return false;
    if (out->ttl_ms == 0)
        return fail(err, &ERR_INTERNAL, "the broker's answer has no ttl_seconds");

    if (pipe2(out->wake, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot make a pipe");
    errno = pthread_create(&out->thread, NULL, keep_alive, out);
    out->running = errno == 0;
    if (!out->running) {
        err_set_errno(err, "cannot start a thread");
        fd_close(&out->wake[0]);
        fd_close(&out->wake[1]);
    }
    return out->running;
}

void renewal_stop(struct renewal *renewal)
{
    if (!renewal->running)
        return;
    renewal->stopping = true;
    fd_close(&renewal->wake[1]);
    pthread_join(renewal->thread, NULL);
    fd_close(&renewal->wake[0]);
    renewal->running = false;
}

bool token_revoke(const struct api *api, const json_t *token, const char *reason, struct err *err)
{
    OWNED(json_release) json_t *members = json_pack("{s:s}", "reason", reason);
    OWNED(json_release) json_t *answer = NULL;
    struct api brief = *api;
    const char *id;

    if (!json_need_string(token, "id", &id, err))
        return fail_context(err, "the broker's answer");
    brief.timeout_ms = 2 * CALL_TIMEOUT_MS; /* it may wait out an injector's lease */
    if (api_call_item(&brief, "POST", "/v1/tokens", id, "revoke", members, &answer, err))
        return true;
    err_add_context(err, "cannot revoke token %s", id);
    return fail_hint(err, "It will expire, or end it now with 'locum token revoke %s'.", id);
}

void token_revoke_or_warn(const struct api *api, const json_t *token, const char *reason)
{
    struct err err;

    if (!token_revoke(api, token, reason, &err))
        print_failure(&err);
}
