#include "injector/run/run.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "injector/errors.h"
#include "injector/net/watch.h"
#include "injector/pipeline/refusal.h"
#include "injector/run/ports.h"

#define OFFER_WAIT_MS MINUTE_MS
#define MAX_REPORTS 20 /* one a tick */

enum run_stage {
    RUN_AWAITING_OFFER,
    RUN_CHECKING, /* its token, with the broker */
    RUN_SERVING,
    RUN_REPORTING, /* its end, to the broker */
    RUN_UNREPORTED,
};

struct run {
    struct pipeline *pipeline;
    enum run_stage stage;
    int64_t opened_ms;
    struct ticker ticker;
    int connection;
    struct watch *watch;

    char token[PLACEHOLDER_MAX_LEN + 1];
    struct handover_sockets sockets;
    struct grant *grant;
    struct task checked;

    struct sandbox *sandbox; /* with no ports for a run that is not sandboxed */
    struct ports *ports;
    struct link_call *report;
    struct task reported;
    unsigned report_count;
};

static void close_sockets(struct run *run)
{
    ports_stop(&run->ports);
    handover_sockets_close(&run->sockets);
    watch_stop(&run->watch);
    fd_close(&run->connection);
}

static void dispose(struct run *run)
{
    close_sockets(run);
    ticker_stop(&run->ticker);
    task_cancel(&run->checked);
    grant_release(&run->grant);
    sandbox_release(&run->sandbox);
    explicit_bzero(run, sizeof(*run));
    free(run);
}

/* The end. */

static void on_reported(struct task *task)
{
    struct run *run = CONTAINER_OF(task, struct run, reported);
    OWNED(link_call_release) struct link_call *report = run->report;

    run->report = NULL;
    run->stage = RUN_UNREPORTED;
    if (!report->ok && run->report_count < MAX_REPORTS)
        return;
    if (!report->ok)
        log_failure(LOG_WARNING, "cannot end a run; its token is left to expire", &report->err);
    dispose(run);
}

static void report_end(struct run *run)
{
    run->report_count++;
    task_init(&run->reported, on_reported);
    run->report = link_call_start(run->pipeline->services->lanes, LANE_GRANTS, "abandon",
                                  json_pack("{ss}", "token_id", run->sandbox->id),
                                  run->pipeline->loop, &run->reported);
    run->stage = run->report ? RUN_REPORTING : RUN_UNREPORTED;
}

/* Nothing is ever sent after the offer, so whatever comes is the end. */
static void on_hang_up(void *owner)
{
    struct run *run = owner;

    close_sockets(run);
    pipeline_end_sandbox(run->pipeline, run->sandbox);
    report_end(run);
}

/* The start. */

static void refuse(struct run *run, const struct err *err)
{
    handover_answer(run->connection, err);
    dispose(run);
}

/* A token that has lapsed or was revoked still shows whose run this is. It may be renewed, and
 * until then the sandbox's clients are better off with a refusal than with silence. */
static bool check_token(const struct run *run, struct err *err)
{
    const struct grant *grant = run->grant;

    if (!grant->token || grant->refusal == &ERR_OUTSIDE_ENROLMENT) {
        describe_token_refusal(grant->refusal, err);
        return false;
    }
    if (grant->refusal)
        return true;
    if (grant->is_placeholder)
        return fail(err, &ERR_INVALID, "a placeholder cannot stand for a run's token");
    if (strcmp(grant->token->sandbox_id, run->sockets.count ? grant->token->id : "") != 0)
        return fail(err, &ERR_INVALID, "the token was issued for a run %s a sandbox",
                    run->sockets.count ? "without" : "in");
    return true;
}

static bool serve(struct run *run, struct err *err)
{
    struct pipeline *pipeline = run->pipeline;

    run->sandbox = sandbox_make(run->grant, run->token);
    grant_release(&run->grant);
    run->stage = RUN_SERVING;
    return (run->sandbox || fail_memory(err)) &&
           ports_start(pipeline, run->sandbox, &run->sockets, &run->ports, err) &&
           watch_start(pipeline->loop, run->connection, on_hang_up, run, &run->watch, err);
}

static void on_checked(struct task *task)
{
    struct run *run = CONTAINER_OF(task, struct run, checked);
    struct err err;

    if (check_token(run, &err) && serve(run, &err))
        handover_answer(run->connection, NULL); /* if it has gone, the watch will tell */
    else
        refuse(run, &err);
}

static bool look_up_token(struct run *run, struct err *err)
{
    if (!could_be_credential(slice_of(run->token))) {
        describe_token_refusal(&ERR_TOKEN_INVALID, err);
        return false;
    }
    run->grant = grants_get(&run->pipeline->grants, slice_of(run->token), NULL);
    if (!run->grant)
        describe_no_broker(err);
    return run->grant != NULL;
}

static void on_offer(void *owner)
{
    struct run *run = owner;
    struct err err;

    watch_stop(&run->watch);
    run->stage = RUN_CHECKING;
    if (!handover_read_offer(run->connection, run->token, &run->sockets, &err) ||
        !look_up_token(run, &err))
        refuse(run, &err);
    else if (run->grant->pending)
        grant_await(run->grant, &run->checked);
    else
        loop_defer(run->pipeline->loop, &run->checked);
}

/* When the injector stops, the run goes on: it hands over to the next one. */
static void on_tick(struct ticker *ticker)
{
    struct run *run = CONTAINER_OF(ticker, struct run, ticker);
    const struct loop *loop = run->pipeline->loop;

    if (loop->draining)
        ports_stop(&run->ports);
    if (run->stage == RUN_REPORTING)
        return;
    if (loop->stopping ||
        (run->stage == RUN_AWAITING_OFFER && loop->now_ms - run->opened_ms > OFFER_WAIT_MS))
        dispose(run);
    else if (run->stage == RUN_UNREPORTED)
        report_end(run);
}

static bool is_admitted(const struct services *services, int connection)
{
    uid_t peer;

    return services->takes_others_runs || (unix_peer_uid(connection, &peer) && peer == geteuid());
}

void run_open(struct pipeline *pipeline, int connection)
{
    struct run *run = calloc(1, sizeof(*run));
    struct err err;

    if (!run) {
        close(connection);
        return;
    }
    run->pipeline = pipeline;
    run->connection = connection;
    run->opened_ms = pipeline->loop->now_ms;
    task_init(&run->checked, on_checked);
    ticker_start(pipeline->loop, &run->ticker, on_tick);
    if (!is_admitted(pipeline->services, connection) ||
        !watch_start(pipeline->loop, connection, on_offer, run, &run->watch, &err))
        dispose(run);
}
