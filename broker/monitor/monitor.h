/* broker/monitor/monitor.h: /healthz, /readyz and /metrics. See docs/operations.md. */
#pragma once
#include "broker/broker.h"
#include "broker/http.h"

struct monitor_setup {
    struct broker *broker;
    int injector_fd;                  /* as supervisor.metrics_ends[0]; borrowed, or -1 */
    struct slice api_cert, link_cert; /* PEM; empty where there is none */
};

/* Caller owns *out. */
MUST_USE bool monitor_make(const struct monitor_setup *setup, struct monitor **out,
                           struct err *err);

/* Once no server can call it. */
void monitor_free(struct monitor **monitor);

/* Why the broker cannot serve, or NULL. It never waits for the store. May point into lease. */
const char *monitor_problem(const struct broker *broker, const struct lease_status *lease);

/* Whether it is for /healthz or /readyz, which the API's port serves too. */
bool monitor_is_check(const struct http_request *request);

/* An http_handler, whose context is the monitor. It asks for no key, and takes any Host. */
MUST_USE bool monitor_handle(void *context, const struct http_request *request,
                             struct http_response *response, struct err *err);
