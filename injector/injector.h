/* injector/injector.h: the running injector, whether a broker started it or it joined some. */
#pragma once
#include "injector/monitor.h"

#define INJECTOR_PROGRAM "locum-injector"

struct injector {
    /* For the caller to set, along with services.settings. A descriptor is -1 if there is none. */
    struct link_target target;
    const char *spool_folder;
    int listen_fd, run_fd;
    int local_fd;  /* a second proxy port, without TLS */
    int broker_fd; /* it ends when the broker that started the injector dies */
    int metrics_listen_fd, metrics_broker_fd; /* see monitor.h */
    struct services services;

    unsigned resolver_lacks; /* as resolver_start gave it */
    int64_t port_cert_expires_at_ms;
    struct worker **workers;
    size_t worker_count;
    struct monitor *monitor;
};

#define INJECTOR_INIT                                                                              \
    ((struct injector){ .target.channel = -1,                                                      \
                        .listen_fd = -1,                                                           \
                        .run_fd = -1,                                                              \
                        .local_fd = -1,                                                            \
                        .broker_fd = -1,                                                           \
                        .metrics_listen_fd = -1,                                                   \
                        .metrics_broker_fd = -1 })

/* It starts in three steps. Call injector_stop whatever their results. */

/* Reads and opens all the files that it will need. */
MUST_USE bool injector_prepare(struct injector *injector, struct err *err);

/* Before any thread starts. From here on it can open no file but a root certificate. */
MUST_USE bool injector_confine(const struct injector *injector, struct err *err);

/* Returns once it takes connections. */
MUST_USE bool injector_start(struct injector *injector, struct err *err);

/* Returns when a signal says to stop; after SIGTERM, once it has drained. It closes the ports. */
void injector_serve(struct injector *injector);

/* Cuts what is open, delivers the spool, and frees all but what the caller set. */
void injector_stop(struct injector *injector);
