#include "broker/daemon.h"

#include <stdlib.h>
#include <unistd.h>

#include "broker/api/runs.h"
#include "broker/api/sources.h"
#include "broker/ca_watch.h"
#include "broker/claim.h"
#include "broker/mint/engine.h"
#include "broker/monitor/monitor.h"
#include "broker/oidc/admission.h"
#include "broker/presets.h"
#include "broker/rest.h"
#include "broker/retention.h"
#include "broker/servers.h"
#include "broker/supervisor.h"
#include "broker/webhook/courier.h"
#include "common/channel.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/key_heap.h"
#include "common/notify.h"

#define KEY_HEAP_SIZE (2 * MIB)
#define SWEEP_RETRY_MS MINUTE_MS

struct daemon {
    struct broker broker;
    struct supervisor supervisor;
    struct claim claim;
    struct ports ports;
    struct servers servers;
    int64_t next_sweep_ms;
    struct retention *retention;
};

static bool check_ca_files(const struct egress *egress, struct err *err)
{
    for (size_t i = 0; i < egress->ca_file_count; i++) {
        OWNED(buf_free) struct buf pem = { 0 };

        if (!tls_certificates_read(egress->ca_files[i], &pem, err))
            return fail_context(err, "egress: ca_files");
    }
    return true;
}

/* Creates and changes nothing. */
static bool read_settings(struct daemon *daemon, struct err *err)
{
    struct broker *broker = &daemon->broker;

    local_actor_name(broker->local_actor);
    bool loaded =
        paths_find(&broker->paths, err) && config_load(&broker->paths, &broker->config, err);
    log_set_format(broker->config.log_format);
    if (!loaded)
        return false;
    log_init("locum-broker", broker->config.log_level);
    key_heap_start(KEY_HEAP_SIZE, KEY_HEAP_SIZE);
    if (!servers_read_tls(&daemon->servers, &broker->config, err) ||
        !check_ca_files(&broker->config.egress, err) ||
        !couriers_make(&broker->config, &broker->couriers, err))
        return fail_context(err, "%s", broker->paths.config_file);
    return presets_load(err) && sources_check(broker, err) &&
           sibling_executable("locum-injector", &daemon->supervisor.program, err);
}

static bool open_store(struct broker *broker, int passphrase_fd, struct err *err)
{
    const struct store_actor actor = { broker->local_actor, NULL };

    if (!unlock_store(&broker->keeper, &broker->paths, &broker->config, passphrase_fd, &actor,
                      &broker->store, err))
        return false;
    /* After the prompt, which Ctrl-C must end, and before the first thread. */
    supervisor_block_signals();
    return lease_create(broker->store, &broker->config, &broker->lease, err) &&
           ca_watch_start(broker->store, broker->lease, broker->paths.ca_file, &broker->ca_watch,
                          err);
}

static bool start_injector(struct daemon *daemon, struct err *err)
{
    const struct config *config = &daemon->broker.config;
    struct supervisor *supervisor = &daemon->supervisor;

    supervisor->ports = &daemon->ports;
    supervisor->link = daemon->servers.link_channel.ends[1];
    if (config->metrics.is_on && config->injector.serves &&
        !channel_make(supervisor->metrics_ends, err))
        return false;
    return unix_listen_for_packets(daemon->broker.paths.run_socket, &daemon->ports.runs, err) &&
           supervisor_start(supervisor, err);
}

static bool start_monitor(struct daemon *daemon, struct err *err)
{
    struct broker *broker = &daemon->broker;
    struct servers *servers = &daemon->servers;
    const struct monitor_setup setup = { .broker = broker,
                                         .injector_fd = daemon->supervisor.metrics_ends[0],
                                         .api_cert = buf_slice(&servers->api_tls.chain),
                                         .link_cert = buf_slice(&servers->link_tls.chain) };

    return monitor_make(&setup, &broker->monitor, err) &&
           servers_start_metrics(servers, broker, &daemon->ports, err);
}

static void sweep_runs(struct daemon *daemon)
{
    struct err err;

    if (clock_steady_ms() < daemon->next_sweep_ms || runs_abandon_lost(&daemon->broker, &err))
        return;
    log_failure(LOG_WARNING, "cannot end the runs that were lost", &err);
    daemon->next_sweep_ms = clock_steady_ms() + SWEEP_RETRY_MS;
}

bool daemon_start(int passphrase_fd, struct daemon **out, struct err *err)
{
    struct daemon *daemon = malloc(sizeof(*daemon));

    *out = daemon;
    if (!daemon)
        return fail_memory(err);
    *daemon = (struct daemon){ .broker.keeper = KEEPER_INIT,
                               .supervisor = SUPERVISOR_INIT,
                               .claim = CLAIM_NONE,
                               .ports = PORTS_NONE,
                               .servers = SERVERS_NONE };
    struct broker *broker = daemon->supervisor.broker = &daemon->broker;

    if (!read_settings(daemon, err) || !paths_create(&broker->paths, err) ||
        !claim_folders(&broker->paths, &daemon->claim, err) ||
        !ports_claim(broker, &daemon->ports, err) || !open_store(broker, passphrase_fd, err) ||
        !sources_declare(broker, err))
        return false;
    if (chdir("/") != 0)
        return fail_errno(err, "cannot leave the working folder");
    sweep_runs(daemon);

    /* The admin socket comes last: a client that can connect finds everything working. */
    if (!engine_start(broker->store, broker->lease, &broker->config, &broker->engine, err) ||
        !admission_create(broker->store, &broker->config, &broker->admission, err) ||
        !couriers_start(broker->couriers, broker->store, err) ||
        !retention_start(broker->store, broker->config.audit.retention_ms, &daemon->retention,
                         err) ||
        !servers_start_link(&daemon->servers, broker, &daemon->ports, err) ||
        !start_injector(daemon, err) || !start_monitor(daemon, err) ||
        !servers_start_api(&daemon->servers, broker, &daemon->ports, err))
        return false;
    log_line(LOG_INFO, "ready: proxy %s, API %s%s%s",
             broker->config.injector.serves ? broker->proxy_url : "none", broker->api_url,
             broker->api_url[0] ? " and " : "", broker->paths.admin_socket);
    return true;
}

/* The API outlasts the injector, so that what still runs can be revoked. */
static void drain(struct daemon *daemon)
{
    const struct config *config = &daemon->broker.config;
    struct supervisor *supervisor = &daemon->supervisor;
    struct http_server *api = daemon->servers.tcp_api;

    supervisor_linger(supervisor, clock_steady_ms() + config->shutdown.delay_ms);
    if (!supervisor->may_drain)
        return;

    int64_t deadline_ms = clock_steady_ms() + config->shutdown.drain_ms;
    ports_close_injectors(&daemon->ports);
    supervisor_drain(supervisor, deadline_ms);
    if (!api)
        return;
    http_close_port(api);
    while (http_has_requests(api) && supervisor_pause(supervisor, deadline_ms))
        continue;
}

void daemon_run(struct daemon *daemon)
{
    struct rest rest = { 0 };

    while (supervisor_step(&daemon->supervisor)) {
        /* Nobody could reach or stop this broker any more, and it would keep the next one out. */
        if (!claim_is_intact(&daemon->claim)) {
            log_line(LOG_WARNING, "%s was removed", daemon->broker.paths.lock_file);
            break;
        }
        sweep_runs(daemon);
        rest_if_due(&rest, daemon->broker.store);
    }
    log_line(LOG_INFO, "stopping");
    daemon->broker.draining = true;
    notify_manager(NOTIFY_STOPPING);
    if (daemon->supervisor.may_drain)
        drain(daemon);
}

static void stop_serving(struct daemon *daemon)
{
    const struct paths *paths = &daemon->broker.paths;
    /* If the lock's file is gone, these paths may be another broker's by now. */
    bool owns_sockets = daemon->servers.link && claim_is_intact(&daemon->claim);

    ports_close_injectors(&daemon->ports);
    servers_stop_api(&daemon->servers);
    if (daemon->servers.link)
        supervisor_stop(&daemon->supervisor);
    servers_stop_link(&daemon->servers, daemon->broker.lease);
    servers_free(&daemon->servers);
    ports_close(&daemon->ports);
    monitor_free(&daemon->broker.monitor);
    fd_close(&daemon->supervisor.metrics_ends[0]);
    fd_close(&daemon->supervisor.metrics_ends[1]);
    if (owns_sockets) {
        unlink(paths->admin_socket);
        unlink(paths->run_socket);
    }
}

void daemon_stop(struct daemon **handle)
{
    struct daemon *daemon = *handle;

    if (!daemon)
        return;
    stop_serving(daemon);
    ca_watch_stop(&daemon->broker.ca_watch);
    retention_stop(&daemon->retention);
    engine_stop(&daemon->broker.engine);
    admission_free(&daemon->broker.admission);
    couriers_free(&daemon->broker.couriers);
    lease_free(&daemon->broker.lease);
    store_close(&daemon->broker.store);
    claim_release(&daemon->claim);

    presets_unload();
    string_free(&daemon->supervisor.program);
    config_free(&daemon->broker.config);
    paths_free(&daemon->broker.paths);
    free(daemon);
    *handle = NULL;
}
