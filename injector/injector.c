#include "injector/injector.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/instrumented.h"
#include "common/key_heap.h"
#include "common/safeguards.h"
#include "common/tls_files.h"
#include "injector/confine/confine.h"
#include "injector/health.h"
#include "injector/process.h"
#include "injector/resolver.h"

#define KEY_HEAP_LEAST (4 * MIB)
#define KEY_HEAP_MOST (32 * MIB)
#define SYNC_EVERY_MS 500
#define DRAIN_POLL_MS 64

static void spread(void *context, const struct news *news)
{
    const struct injector *injector = context;

    for (size_t i = 0; i < injector->worker_count; i++)
        worker_apply(injector->workers[i], news);
}

static bool equip_port(struct injector *injector, struct err *err)
{
    const struct settings *settings = &injector->services.settings;
    OWNED(tls_files_free) struct tls_files files = { 0 };

    if (!settings->cert_file)
        return true;
    if (!tls_files_read(settings->cert_file, settings->key_file, &files, err) ||
        !tls_equip_port(&injector->services.tls, &files, err))
        return fail_context(err, "injector");
    injector->port_cert_expires_at_ms = cert_pem_expiry(buf_slice(&files.chain));
    return true;
}

bool injector_prepare(struct injector *injector, struct err *err)
{
    struct services *services = &injector->services;
    const struct settings *settings = &services->settings;

    key_heap_start(KEY_HEAP_LEAST, KEY_HEAP_MOST);
    return tls_init(&services->tls, &settings->egress, err) && equip_port(injector, err) &&
           authority_make(&services->authority, err) &&
           spool_open(injector->spool_folder, settings->spool_limit, &services->spool, err);
}

bool injector_confine(const struct injector *injector, struct err *err)
{
    const enum safeguard walls[] = { SAFEGUARD_LANDLOCK, SAFEGUARD_SECCOMP };
    bool is_confined = !IS_INSTRUMENTED;

    confine(CONFINED_INJECTOR);
    for (size_t i = 0; i < COUNT(walls); i++) {
        if (injector->resolver_lacks & walls[i])
            safeguard_note_lack(walls[i], "in its resolver");
        is_confined &= !(safeguards_lacking() & walls[i]);
    }
    if (is_confined || !injector->services.settings.requires_confinement)
        return true;
    err_set(err, &ERR_NOT_SUPPORTED, "injector.require_confinement is set, and it is not confined");
    return fail_hint(err, "docs/confinement.md says what the system must allow.");
}

static bool start_services(struct injector *injector, struct err *err)
{
    struct services *services = &injector->services;

    if (!shipper_start(&injector->target, services->spool, &services->shipper, err) ||
        !link_lanes_start(&injector->target, &services->lanes, err))
        return false;
    const struct lease_setup setup = { &injector->target, services->authority, services->shipper,
                                       spread, injector };
    return lease_make(&setup, &services->lease, err);
}

static bool start_workers(struct injector *injector, struct err *err)
{
    const struct worker_sockets sockets = { injector->listen_fd, injector->local_fd,
                                            injector->run_fd };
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
        if (!worker_listen(injector->workers[i], &sockets, err))
            return false;
    }
    return true;
}

static bool start_monitor(struct injector *injector, struct err *err)
{
    const struct monitor_setup setup = {
        &injector->services,         injector->workers,           injector->worker_count,
        injector->metrics_listen_fd, injector->metrics_broker_fd, injector->port_cert_expires_at_ms
    };

    return (setup.listen_fd < 0 && setup.broker_fd < 0) ||
           monitor_start(&setup, &injector->monitor, err);
}

bool injector_start(struct injector *injector, struct err *err)
{
    return start_services(injector, err) && start_workers(injector, err) &&
           start_monitor(injector, err);
}

/* Ends early on a signal, or once fd is readable. That may be -1. */
static void wait_for(const struct injector *injector, int fd, int64_t wait_ms)
{
    struct pollfd fds[] = { { .fd = injector->broker_fd, .events = POLLIN },
                            { .fd = resolver_lifeline(), .events = POLLIN },
                            { .fd = fd, .events = POLLIN } };

    process_wait(fds, COUNT(fds), wait_ms);
    /* If the broker has died, its successor needs the port, and will find the spool. A confined
     * process cannot start another resolver, so that too takes a new injector. */
    if (fds[1].revents)
        log_line(LOG_ERROR, "the resolver has died, so the injector must be started again");
    if (fds[0].revents || fds[1].revents)
        _exit(EXIT_FAILURE);
}

static void wait_then_sync(struct injector *injector, int64_t wait_ms)
{
    wait_for(injector, -1, wait_ms);
    spool_sync(injector->services.spool);
}

static bool is_drained(const struct injector *injector)
{
    for (size_t i = 0; i < injector->worker_count; i++) {
        if (!worker_is_drained(injector->workers[i]))
            return false;
    }
    return true;
}

/* A broker passes SIGTERM on, and a service manager may have sent it to both. */
static bool is_hurried(const struct injector *injector)
{
    return process_is_hurried(injector->broker_fd < 0);
}

/* Serves as before, so that a load balancer has time to see that it is not ready. */
static void linger(struct injector *injector)
{
    int64_t deadline = clock_steady_ms() + injector->services.settings.stop_delay_ms;

    while (!is_hurried(injector) && clock_steady_ms() < deadline)
        wait_then_sync(injector, DRAIN_POLL_MS);
}

/* The lease goes on meanwhile, so what is still open can be revoked. */
static void drain(struct injector *injector)
{
    int64_t deadline = clock_steady_ms() + injector->services.settings.drain_ms;

    for (size_t i = 0; i < injector->worker_count; i++)
        worker_drain(injector->workers[i]);
    fd_close(&injector->listen_fd);
    fd_close(&injector->local_fd);
    fd_close(&injector->run_fd);

    for (int64_t wait_ms = 1; !is_drained(injector);) {
        if (is_hurried(injector) || clock_steady_ms() >= deadline) {
            log_line(LOG_WARNING, "cutting the requests that are still open");
            return;
        }
        wait_then_sync(injector, wait_ms);
        wait_ms = wait_ms < DRAIN_POLL_MS ? 2 * wait_ms : wait_ms;
    }
}

void injector_serve(struct injector *injector)
{
    while (!process_is_asked_to_stop()) {
        wait_for(injector, spool_bell(injector->services.spool), HOUR_MS);
        wait_then_sync(injector, process_is_asked_to_stop() ? 0 : SYNC_EVERY_MS);
    }
    health_begin_stopping();
    if (injector->broker_fd < 0)
        log_line(LOG_INFO, "stopping");
    linger(injector);
    if (!is_hurried(injector))
        drain(injector);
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
    resolver_give_up();
    if (services->shipper)
        shipper_flush(services->shipper);
    monitor_stop(&injector->monitor);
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
