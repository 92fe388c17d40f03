#include "broker/ticker.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"

static bool stops_within(const struct ticker *ticker, int64_t wait_ms)
{
    struct pollfd stop = { .fd = ticker->stop[0], .events = POLLIN };
    int64_t until_ms = clock_steady_ms() + wait_ms;

    /* Short waits, since poll does not count the time that a machine sleeps. */
    do {
        if (poll(&stop, 1, (int)(wait_ms < SECOND_MS ? wait_ms : SECOND_MS)) > 0)
            return true;
        wait_ms = until_ms - clock_steady_ms();
    } while (wait_ms > 0);
    return false;
}

bool ticker_is_stopping(const struct ticker *ticker)
{
    return stops_within(ticker, 0);
}

static void *tick(void *argument)
{
    const struct ticker *ticker = argument;
    const struct ticker_job *job = &ticker->job;
    int64_t wait_ms = job->runs_at_once ? 0 : job->rest_ms;
    struct err err;

    for (bool failing = false; !stops_within(ticker, wait_ms); wait_ms = job->rest_ms) {
        bool ok = job->run(job->context, &err);

        if (!ok && !failing)
            log_failure(LOG_WARNING, job->complaint, &err);
        failing = !ok;
    }
    return NULL;
}

static void close_ends(struct ticker *ticker)
{
    fd_close(&ticker->stop[0]);
    fd_close(&ticker->stop[1]);
}

bool ticker_start(struct ticker *ticker, const struct ticker_job *job, struct err *err)
{
    *ticker = (struct ticker){ .job = *job };
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ticker->stop) != 0)
        return fail_errno(err, "cannot start a thread");

    int code = pthread_create(&ticker->thread, NULL, tick, ticker);
    ticker->running = code == 0;
    if (ticker->running)
        return true;
    close_ends(ticker);
    errno = code;
    return fail_errno(err, "cannot start a thread");
}

void ticker_stop(struct ticker *ticker)
{
    if (!ticker->running)
        return;
    shutdown(ticker->stop[1], SHUT_WR);
    pthread_join(ticker->thread, NULL);
    close_ends(ticker);
    ticker->running = false;
}
