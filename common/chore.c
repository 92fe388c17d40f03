#include "common/chore.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"

static bool stops_within(const struct chore *chore, int64_t wait_ms)
{
    struct pollfd stop = { .fd = chore->stop[0], .events = POLLIN };
    int64_t until_ms = clock_steady_ms() + wait_ms;

    /* Short waits, since poll does not count the time that a machine sleeps. */
    do {
        if (poll(&stop, 1, (int)int64_min(wait_ms, SECOND_MS)) > 0)
            return true;
        wait_ms = until_ms - clock_steady_ms();
    } while (wait_ms > 0);
    return false;
}

bool chore_is_stopping(const struct chore *chore)
{
    return stops_within(chore, 0);
}

static void *repeat(void *argument)
{
    const struct chore *chore = argument;
    const struct chore_job *job = &chore->job;
    int64_t wait_ms = job->runs_at_once ? 0 : job->rest_ms;
    struct err err;

    for (bool failing = false; !stops_within(chore, wait_ms); wait_ms = job->rest_ms) {
        bool ok = job->run(job->context, &err);

        if (!ok && !failing)
            log_failure(LOG_WARNING, job->complaint, &err);
        failing = !ok;
    }
    return NULL;
}

static void close_ends(struct chore *chore)
{
    fd_close(&chore->stop[0]);
    fd_close(&chore->stop[1]);
}

bool chore_start(struct chore *chore, const struct chore_job *job, struct err *err)
{
    *chore = (struct chore){ .job = *job };
    if (pipe2(chore->stop, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot start a thread");

    int code = pthread_create(&chore->thread, NULL, repeat, chore);
    chore->running = code == 0;
    if (chore->running)
        return true;
    close_ends(chore);
    errno = code;
    return fail_errno(err, "cannot start a thread");
}

void chore_stop(struct chore *chore)
{
    if (!chore->running)
        return;
    fd_close(&chore->stop[1]);
    pthread_join(chore->thread, NULL);
    close_ends(chore);
    chore->running = false;
}
