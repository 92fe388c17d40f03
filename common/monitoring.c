#include "common/monitoring.h"

#include <stdio.h>

#include "common/clock.h"

#define LABELS_SIZE 128

enum monitor_page monitor_page_at(struct slice path)
{
    return slice_is(path, "/healthz")   ? MONITOR_HEALTH
           : slice_is(path, "/readyz")  ? MONITOR_READINESS
           : slice_is(path, "/metrics") ? MONITOR_METRICS
                                        : MONITOR_NO_PAGE;
}

/* HAProxy checks with OPTIONS unless it is told otherwise. */
bool monitor_takes_method(struct slice method)
{
    return slice_is(method, "GET") || slice_is(method, "HEAD") || slice_is(method, "OPTIONS");
}

unsigned monitor_write_verdict(const char *problem, struct buf *out)
{
    buf_printf(out, "%s\n", problem ? problem : "ok");
    return problem ? 503 : 200;
}

void monitor_write_process(const char *program, int64_t started_at_ms, bool is_ready,
                           struct buf *out)
{
    const struct metric *build = GAUGE("locum_build_info", "Always 1.");
    char labels[LABELS_SIZE];

    snprintf(labels, sizeof(labels), "program=\"%s\",version=\"" LOCUM_VERSION "\"", program);
    metric_describe(build, out);
    metric_sample(build, labels, 1, out);
    metric_write(GAUGE("process_start_time_seconds", "When the process started, since 1970."),
                 (uint64_t)(started_at_ms / SECOND_MS), out);
    metric_write(GAUGE("locum_ready", "Whether /readyz would answer 200."), is_ready, out);
}

void monitor_write_expiry(const struct metric *metric, const char *certificate,
                          int64_t expires_at_ms, struct buf *out)
{
    char labels[LABELS_SIZE];

    if (expires_at_ms <= 0)
        return;
    snprintf(labels, sizeof(labels), "certificate=\"%s\"", certificate);
    metric_sample(metric, labels, (uint64_t)(expires_at_ms / SECOND_MS), out);
}
