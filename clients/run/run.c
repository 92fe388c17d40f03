#include "clients/run/run.h"

#include <limits.h>
#include <sys/resource.h>
#include <unistd.h>

#include "clients/output.h"
#include "clients/run/confined.h"
#include "clients/run/session.h"
#include "clients/run/stubs.h"
#include "common/clock.h"
#include "common/environment.h"

#define LOSS_POLL_MS 250

/* The command is this process's only child, but for a daemon that it started and left. */
static void measure(struct sandbox_outcome *outcome)
{
    struct rusage usage;

    if (getrusage(RUSAGE_CHILDREN, &usage) != 0)
        return;
    outcome->cpu_ms = (uint64_t)((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SECOND_MS +
                                 (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000);
    outcome->peak_memory_bytes = (uint64_t)usage.ru_maxrss * KIB;
}

static bool supervise(struct session *session, struct sandbox_outcome *outcome, struct err *err)
{
    OWNED(environment_free) struct environment environment = { 0 };
    OWNED(stubs_remove) struct stubs_folder stubs = { 0 };
    pid_t child;

    if (!environment_build(environ, session->token, session->bundle.file, &environment, err) ||
        !stubs_lay_out(session->token, &environment, &stubs, err))
        return false;
    if (!session_tether(session, NULL, err) && !session->lock.held)
        print_warning("if this process is killed, the token will last until it expires: %s",
                      err->message);
    if (session_interrupted(session, &outcome->exit_status))
        return true;
    if (!child_start(session->options->words, environment.items, &session->signals, &child, err))
        return false;
    session_keep_alive(session);
    if (!child_wait(child, &session->signals, &outcome->exit_status, err))
        return false;
    measure(outcome);
    return true;
}

static bool run_unconfined(const struct api *api, const struct run_options *options,
                           int *exit_status, struct err *err)
{
    OWNED(session_free) struct session session = { .api = api, .options = options };
    struct sandbox_outcome outcome = { 0 };
    char folder[PATH_MAX];

    if (!session_start(&session, getcwd(folder, sizeof folder), NULL, err))
        return false;

    bool ran = supervise(&session, &outcome, err);

    session_end(&session, ran ? &outcome : NULL, NULL);
    *exit_status = outcome.exit_status;
    return ran;
}

bool run_command(const struct api *api, const struct run_options *options, int *exit_status,
                 struct err *err)
{
    return options->sandboxed ? run_confined(api, options, exit_status, err)
                              : run_unconfined(api, options, exit_status, err);
}

static bool hold_until_signal(const struct api *api, const json_t *token,
                              const struct held_signals *signals, struct err *err)
{
    OWNED(renewal_stop) struct renewal renewal = { 0 };

    if (!renewal_start(api, token, &renewal, err))
        return false;
    while (!signals_take(signals, LOSS_POLL_MS)) {
        if (renewal.lost) {
            err_set(err, &ERR_INVALID, "the token has ended");
            return fail_hint(err, "Issue another.");
        }
    }
    return true;
}

bool run_until_signal(const struct api *api, const json_t *request,
                      bool (*deliver)(const json_t *token, void *context, struct err *err),
                      void *context, struct err *err)
{
    OWNED(json_release) json_t *token = NULL;
    struct held_signals signals;

    if (!signals_hold(&signals, err) || !api_call(api, "POST", "/v1/tokens", request, &token, err))
        return false;
    if (deliver(token, context, err) && hold_until_signal(api, token, &signals, err))
        return token_revoke(api, token, "its keeper was stopped", err);
    token_revoke_or_warn(api, token, "it could not be kept alive");
    return false;
}
