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

    struct worker **workers;
    size_t worker_count;
    struct monitor *monitor;
};

#define INJECTOR_INIT                                                                              \
    ((struct injector){ .listen_fd = -1,                                                           \
                        .run_fd = -1,                                                              \
                        .local_fd = -1,                                                            \
                        .broker_fd = -1,                                                           \
                        .metrics_listen_fd = -1,                                                   \
                        .metrics_broker_fd = -1 })

/* Returns once it takes connections. Call injector_stop whatever the result. */
MUST_USE bool injector_start(struct injector *injector, struct err *err);

/* Returns when a signal says to stop; after SIGTERM, once it has drained. It closes the ports. */
void injector_serve(struct injector *injector);

/* Cuts what is open, delivers the spool, and frees all but what the caller set. */
void injector_stop(struct injector *injector);
