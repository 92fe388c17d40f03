#include "injector/health.h"

#include <stdatomic.h>

#include "common/clock.h"
#include "common/log.h"

#define REPORT_STANDS_MS (2 * SECOND_MS)

const char HEALTH_NO_DESCRIPTORS[] = "the injector is out of file descriptors, so new connections "
                                     "wait; close some, or raise the limit (ulimit -Hn)";
const char HEALTH_SPOOL_FULL[] = "the audit spool has no room, so requests are refused; free some "
                                 "disk, or raise injector.spool_limit_mb";
const char HEALTH_SPOOL_UNSYNCED[] = "the audit spool cannot be written to disk, so requests are "
                                     "refused; check the disk";

static _Atomic(const char *) latest;
static _Atomic int64_t latest_at_ms;
static _Atomic uint64_t link_failures;
static atomic_bool stopping;

static const char *standing_report(void)
{
    const char *problem = atomic_load(&latest);
    return clock_steady_ms() - atomic_load(&latest_at_ms) < REPORT_STANDS_MS ? problem : NULL;
}

void health_report(const char *problem)
{
    if (standing_report() != problem)
        log_line(LOG_WARNING, "%s", problem);
    atomic_store(&latest_at_ms, clock_steady_ms());
    atomic_store(&latest, problem);
}

void health_begin_stopping(void)
{
    atomic_store(&stopping, true);
}

const char *health_problem(void)
{
    return atomic_load(&stopping) ? "the injector is stopping" : standing_report();
}

void health_note_link_failure(void)
{
    atomic_fetch_add(&link_failures, 1);
}

uint64_t health_link_failures(void)
{
    return atomic_load(&link_failures);
}
