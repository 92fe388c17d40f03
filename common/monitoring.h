/* common/monitoring.h: what the broker's and a remote injector's monitoring ports have in common.
 * See docs/operations.md. */
#pragma once
#include "common/metrics.h"

#define MONITOR_TEXT_TYPE "text/plain; charset=utf-8"
#define MONITOR_METHODS "GET, HEAD, OPTIONS"
#define MONITOR_NO_SUCH_PAGE "this port has only /metrics, /healthz and /readyz"

enum monitor_page {
    MONITOR_NO_PAGE,
    MONITOR_HEALTH,
    MONITOR_READINESS,
    MONITOR_METRICS,
};

/* path has no query. */
enum monitor_page monitor_page_at(struct slice path);
bool monitor_takes_method(struct slice method);

/* problem is NULL if there is none. Returns the status. */
unsigned monitor_write_verdict(const char *problem, struct buf *out);

/* The metrics of whichever program answers. */
void monitor_write_process(const char *program, int64_t started_at_ms, bool is_ready,
                           struct buf *out);

/* One sample of a metric with the label `certificate`, unless expires_at_ms is 0. */
void monitor_write_expiry(const struct metric *metric, const char *certificate,
                          int64_t expires_at_ms, struct buf *out);
