#include "injector/injector.h"

#include <stdlib.h>
#include <unistd.h>

#include "injector/process.h"

#define SYNC_EVERY_MS 500

static void spread(void *context, const struct news *news)
{
    const struct injector *injector = context;

    for (size_t i = 0; i < injector->worker_count; i++)
        worker_apply(injector->workers[i], news);
}

static bool start_services(struct injector *injector, struct err *err)
{
    struct services *services = &injector->services;

    if (!tls_init(&services->tls, &services->settings.egress, err) ||
        !authority_make(&services->authority, err) ||
        !spool_open(injector->spool_folder, services->settings.spool_limit, &services->spool,
                    err) ||
        !shipper_start(&injector->target, services->spool, &services->shipper, err) ||
        !link_lanes_start(&injector->target, &services->lanes, err))
        return false;
    const struct lease_setup setup = { &injector->target, services->authority, services->shipper,
                                       spread, injector };
    return lease_make(&setup, &services->lease, err);
}

static bool start_workers(struct injector *injector, struct err *err)
{
    size_t count = injector->services.settings.threads;

    injector->workers = calloc(count, sizeof(struct worker *));
    if (!injector->workers)
        return fail_memory(err);
    for (; injector->worker_count < count; injector->worker_count++) {
        if (!worker_start(&injector->services, &injector->workers[injector->worker_count], err))
            return false;
    }
    /* Until it returns, connections wait in the socket's queue. */
    if (!lease_start(injector->services.lease, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!worker_listen(injector->workers[i], injector->listen_fd, injector->run_fd, err))
            return false;
    }
    return true;
}

bool injector_start(struct injector *injector, struct err *err)
{
    return start_services(injector, err) && start_workers(injector, err);
}

void injector_serve(struct injector *injector)
{
    struct pollfd broker = { .fd = injector->broker_fd, .events = POLLIN };

    while (!process_is_asked_to_stop()) {
        /* The broker has died. Its successor needs the port, and will find the spool. */
        if (process_wait(&broker, 1, SYNC_EVERY_MS) > 0)
            _exit(EXIT_FAILURE);
        spool_sync(injector->services.spool);
    }
}

/* Those that post to the workers go first, and the shipper last, with their final records. */
void injector_stop(struct injector *injector)
{
    struct services *services = &injector->services;

    if (services->lease)
        lease_stop(services->lease);
    if (services->lanes)
        link_lanes_stop(services->lanes);
    for (size_t i = 0; i < injector->worker_count; i++)
        worker_stop(injector->workers[i]);
    if (services->shipper)
        shipper_flush(services->shipper);
    for (size_t i = 0; i < injector->worker_count; i++)
        worker_free(&injector->workers[i]);
    free(injector->workers);

    link_lanes_free(&services->lanes);
    shipper_stop(&services->shipper);
    if (services->lease)
        lease_give_up(services->lease);
    lease_free(&services->lease);
    if (services->spool)
        spool_sync(services->spool);
    spool_close(&services->spool);
    authority_free(&services->authority);
    tls_free(&services->tls);
}
