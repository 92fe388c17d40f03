/* injector/monitor.h: /metrics, /healthz and /readyz, on a thread that no request can hold up.
 * See docs/operations.md. */
#pragma once
#include "injector/worker.h"

/* All is borrowed until monitor_stop. Either descriptor may be -1. */
struct monitor_setup {
    const struct services *services;
    struct worker *const *workers;
    size_t worker_count;
    int listen_fd; /* of metrics.listen */
    int broker_fd; /* on which the broker that started this injector asks for its metrics */
    int64_t port_cert_expires_at_ms; /* 0 if the proxy port has no TLS */
};

struct monitor;

/* Caller owns *out. */
MUST_USE bool monitor_start(const struct monitor_setup *setup, struct monitor **out,
                            struct err *err);

/* Safe to repeat. */
void monitor_stop(struct monitor **monitor);
