#include "broker/daemon.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "broker/api/routes.h"
#include "broker/api/runs.h"
#include "broker/api/sources.h"
#include "broker/ca_watch.h"
#include "broker/claim.h"
#include "broker/console/site.h"
#include "broker/link.h"
#include "broker/link_gate.h"
#include "broker/local_port.h"
#include "broker/mint/engine.h"
#include "broker/monitor/monitor.h"
#include "broker/oidc/admission.h"
#include "broker/presets.h"
#include "broker/rest.h"
#include "broker/retention.h"
#include "broker/supervisor.h"
#include "broker/webhook/courier.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/notify.h"
#include "common/textfile.h"
#include "common/x509.h"

#define API_CONNECTION_LIMIT 256
#define API_IDLE_SECONDS 30
#define LINK_CONNECTION_LIMIT 256
#define LINK_PORT_CONNECTION_LIMIT 4096
#define LINK_PORT_IDLE_SECONDS 60
#define METRICS_CONNECTION_LIMIT 64
#define SWEEP_RETRY_MS MINUTE_MS
#define PEM_FILE_LIMIT (8 * MIB)
/* The injector of a broker that was killed keeps the proxy port for a moment. */
#define PROXY_PORT_PATIENCE_MS SECOND_MS

/* PEM. */
struct tls_files {
    struct buf cert, key;
};

struct daemon {
    struct broker broker;
    struct supervisor supervisor;
    struct claim claim;
    struct tls_files api_tls, link_tls;
    int tcp_listener, link_listener, metrics_listener;
    int64_t next_sweep_ms;
    struct retention *retention;
    struct http_server *link, *link_port, *local_api, *tcp_api, *metrics;
};

static bool read_certificate(const char *path, struct buf *pem, X509 **out, struct err *err)
{
    return textfile_read(path, pem, err) &&
           (cert_from_pem(buf_slice(pem), out, err) || fail_context(err, "%s", path));
}

/* section names the settings in an error. Leaves out empty if there are none. */
static bool read_tls_files(const char *section, const char *cert_file, const char *key_file,
                           struct tls_files *out, struct err *err)
{
    OWNED(cert_free) X509 *cert = NULL;
    OWNED(cert_key_free) EVP_PKEY *key = NULL;

    if (!cert_file)
        return true;
    *out = (struct tls_files){ BUF(PEM_FILE_LIMIT), BUF(PEM_FILE_LIMIT) };
    if (!read_certificate(cert_file, &out->cert, &cert, err))
        return fail_context(err, "%s: tls: cert_file", section);
    if (!textfile_read(key_file, &out->key, err) ||
        !cert_private_key_from_pem(buf_slice(&out->key), &key, err))
        return fail_context(err, "%s: tls: key_file", section);
    if (X509_check_private_key(cert, key) != 1)
        return fail(err, &ERR_INVALID, "%s: tls: key_file is not the key of cert_file", section);
    return (buf_string(&out->cert) && buf_string(&out->key)) || fail_memory(err);
}

static bool read_all_tls_files(struct daemon *daemon, struct err *err)
{
    const struct config *config = &daemon->broker.config;
    bool has_own = config->link.cert_file != NULL;

    return read_tls_files("broker", config->broker.cert_file, config->broker.key_file,
                          &daemon->api_tls, err) &&
           (!config->link.is_on ||
            read_tls_files("link", has_own ? config->link.cert_file : config->broker.cert_file,
                           has_own ? config->link.key_file : config->broker.key_file,
                           &daemon->link_tls, err));
}

static bool check_ca_files(const struct egress *egress, struct err *err)
{
    for (size_t i = 0; i < egress->ca_file_count; i++) {
        OWNED(buf_free) struct buf pem = BUF(PEM_FILE_LIMIT);
        OWNED(cert_free) X509 *cert = NULL;

        if (!read_certificate(egress->ca_files[i], &pem, &cert, err))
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
    if (!read_all_tls_files(daemon, err) || !check_ca_files(&broker->config.egress, err) ||
        !couriers_make(&broker->config, &broker->couriers, err))
        return fail_context(err, "%s", broker->paths.config_file);
    return presets_load(err) && sources_check(broker, err) &&
           sibling_executable("locum-injector", &daemon->supervisor.program, err);
}

/* A listener on every address is reached here by loopback. */
static void format_url(const char *scheme, const struct address *address, char out[BROKER_URL_SIZE])
{
    char text[ADDRESS_TEXT_SIZE];

    if (address_is_unspecified(address))
        snprintf(text, sizeof(text), "%s:%u", address_is_ipv4(address) ? "127.0.0.1" : "[::1]",
                 address->port);
    else
        address_format(address, text);
    snprintf(out, BROKER_URL_SIZE, "%s://%s", scheme, text);
}

static bool claim_api_port(struct daemon *daemon, struct err *err)
{
    struct config *config = &daemon->broker.config;

    if (claim_port(&config->broker.listen, 0, &daemon->tcp_listener, err))
        return true;
    if (config->broker.listen_given)
        return false;
    /* Local commands use the socket, so a default that nobody chose need not stop them. */
    log_line(LOG_WARNING, "%s; the API takes a free port instead", err->message);
    config->broker.listen.port = 0;
    return claim_port(&config->broker.listen, 0, &daemon->tcp_listener, err);
}

/* Many clients cannot speak TLS to a proxy, and on loopback they have no need to. */
static bool claim_local_proxy_port(struct daemon *daemon, struct err *err)
{
    struct address *address = &daemon->broker.config.injector.local_listen;

    if (!local_port_claim(&daemon->broker.paths, PROXY_PORT_PATIENCE_MS, address,
                          &daemon->supervisor.local_listener, err))
        return false;
    format_url("http", address, daemon->broker.local_proxy_url);
    return true;
}

static bool claim_ports(struct daemon *daemon, struct err *err)
{
    struct broker *broker = &daemon->broker;
    struct config *config = &broker->config;

    if (config->injector.serves && !claim_port(&config->injector.listen, PROXY_PORT_PATIENCE_MS,
                                               &daemon->supervisor.listener, err))
        return fail_context(err, "%s: injector: listen", broker->paths.config_file);
    format_url(config->injector.cert_file ? "https" : "http", &config->injector.listen,
               broker->proxy_url);
    if (config->injector.serves && config->injector.cert_file &&
        !claim_local_proxy_port(daemon, err))
        return false;
    if (!config->broker.serves_tcp)
        return true;
    if (!claim_api_port(daemon, err))
        return fail_context(err, "%s: broker: listen", broker->paths.config_file);
    format_url(config->broker.cert_file ? "https" : "http", &config->broker.listen,
               broker->api_url);
    return true;
}

static bool claim_link_port(struct daemon *daemon, struct err *err)
{
    struct broker *broker = &daemon->broker;
    struct rlimit files;

    if (!broker->config.link.is_on)
        return true;
    /* Each injector keeps several connections open. */
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max }) != 0)
        log_line(LOG_WARNING, "cannot raise the limit on open files");
    if (!claim_port(&broker->config.link.listen, 0, &daemon->link_listener, err))
        return fail_context(err, "%s: link: listen", broker->paths.config_file);
    format_url("https", &broker->config.link.listen, broker->link_url);
    return true;
}

static bool claim_metrics_port(struct daemon *daemon, struct err *err)
{
    struct config *config = &daemon->broker.config;

    if (!config->metrics.is_on)
        return true;
    if (!claim_port(&config->metrics.listen, 0, &daemon->metrics_listener, err))
        return fail_context(err, "%s: metrics: listen", daemon->broker.paths.config_file);
    return !config->injector.serves ||
           socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, daemon->supervisor.metrics_ends) ==
               0 ||
           fail_errno(err, "cannot make a socket pair");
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

static bool serve_link(struct daemon *daemon, struct err *err)
{
    const struct http_options options = { .name = "link",
                                          .unix_socket = true,
                                          .body_limit = LINK_BODY_LIMIT,
                                          .connection_limit = LINK_CONNECTION_LIMIT,
                                          .handle = link_handle,
                                          .context = &daemon->broker };
    int listener;

    return unix_listen(daemon->broker.paths.link_socket, &listener, err) &&
           http_start(&options, &listener, &daemon->link, err);
}

static bool serve_link_port(struct daemon *daemon, struct err *err)
{
    const struct http_options options = { .name = "link",
                                          .tls_cert = (const char *)daemon->link_tls.cert.ptr,
                                          .tls_key = (const char *)daemon->link_tls.key.ptr,
                                          .body_limit = LINK_BODY_LIMIT,
                                          .connection_limit = LINK_PORT_CONNECTION_LIMIT,
                                          .idle_seconds = LINK_PORT_IDLE_SECONDS,
                                          .handle = link_handle,
                                          .knows_key = link_knows_key,
                                          .context = &daemon->broker };

    if (!daemon->broker.config.link.is_on)
        return true;
    log_line(LOG_INFO, "link: %s", daemon->broker.link_url);
    return http_start(&options, &daemon->link_listener, &daemon->link_port, err);
}

/* Two servers, so that clients on TCP cannot use up the local admin's connections. */
static bool serve_api(struct daemon *daemon, struct err *err)
{
    const struct http_options common = { .name = "API",
                                         .body_limit = API_BODY_LIMIT,
                                         .connection_limit = API_CONNECTION_LIMIT,
                                         .idle_seconds = API_IDLE_SECONDS,
                                         .handle = api_handle,
                                         .context = &daemon->broker };
    struct http_options local = common, tcp = common;
    int listener;

    local.unix_socket = true;
    tcp.handle = site_handle;
    tcp.headers = SITE_HEADERS;
    tcp.tls_cert = (const char *)daemon->api_tls.cert.ptr;
    tcp.tls_key = (const char *)daemon->api_tls.key.ptr;
    if (daemon->tcp_listener >= 0 &&
        !http_start(&tcp, &daemon->tcp_listener, &daemon->tcp_api, err))
        return false;
    return unix_listen(daemon->broker.paths.admin_socket, &listener, err) &&
           http_start(&local, &listener, &daemon->local_api, err);
}

static bool start_monitor(struct daemon *daemon, struct err *err)
{
    struct broker *broker = &daemon->broker;
    const struct monitor_setup setup = { .broker = broker,
                                         .injector_fd = daemon->supervisor.metrics_ends[0],
                                         .api_cert = buf_slice(&daemon->api_tls.cert),
                                         .link_cert = buf_slice(&daemon->link_tls.cert) };
    char url[BROKER_URL_SIZE];

    if (!monitor_make(&setup, &broker->monitor, err))
        return false;
    if (!broker->config.metrics.is_on)
        return true;

    const struct http_options options = { .name = "metrics",
                                          .connection_limit = METRICS_CONNECTION_LIMIT,
                                          .idle_seconds = API_IDLE_SECONDS,
                                          .handle = monitor_handle,
                                          .context = broker->monitor };
    format_url("http", &broker->config.metrics.listen, url);
    log_line(LOG_INFO, "metrics: %s/metrics", url);
    return http_start(&options, &daemon->metrics_listener, &daemon->metrics, err);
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
                               .tcp_listener = -1,
                               .link_listener = -1,
                               .metrics_listener = -1 };
    struct broker *broker = daemon->supervisor.broker = &daemon->broker;

    if (!read_settings(daemon, err) || !paths_create(&broker->paths, err) ||
        !claim_folders(&broker->paths, &daemon->claim, err) || !claim_ports(daemon, err) ||
        !claim_link_port(daemon, err) || !claim_metrics_port(daemon, err) ||
        !open_store(broker, passphrase_fd, err) || !sources_declare(broker, err))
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
        !serve_link(daemon, err) || !serve_link_port(daemon, err) ||
        !unix_listen_for_packets(broker->paths.run_socket, &daemon->supervisor.run_listener, err) ||
        !supervisor_start(&daemon->supervisor, err) || !start_monitor(daemon, err) ||
        !serve_api(daemon, err))
        return false;
    log_line(LOG_INFO, "ready: proxy %s, API %s%s%s",
             broker->config.injector.serves ? broker->proxy_url : "none", broker->api_url,
             broker->api_url[0] ? " and " : "", broker->paths.admin_socket);
    return true;
}

static void close_proxy_ports(struct supervisor *supervisor)
{
    fd_close(&supervisor->listener);
    fd_close(&supervisor->local_listener);
    fd_close(&supervisor->run_listener);
}

/* The API outlasts the injector, so that what still runs can be revoked. The link outlasts the
 * API, whose calls may be waiting for injectors to confirm a change. */
static void drain(struct daemon *daemon)
{
    const struct config *config = &daemon->broker.config;
    struct supervisor *supervisor = &daemon->supervisor;

    supervisor_linger(supervisor, clock_steady_ms() + config->shutdown.delay_ms);
    if (!supervisor->may_drain)
        return;

    int64_t deadline_ms = clock_steady_ms() + config->shutdown.drain_ms;
    close_proxy_ports(supervisor);
    supervisor_drain(supervisor, deadline_ms);
    if (!daemon->tcp_api)
        return;
    http_close_port(daemon->tcp_api);
    while (http_has_requests(daemon->tcp_api) && supervisor_pause(supervisor, deadline_ms))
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
        rest_if_quiet(&rest, daemon->broker.store);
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
    bool owns_sockets = daemon->link && claim_is_intact(&daemon->claim);

    close_proxy_ports(&daemon->supervisor);
    http_stop(&daemon->tcp_api);
    http_stop(&daemon->local_api);
    fd_close(&daemon->tcp_listener);
    if (daemon->link)
        supervisor_stop(&daemon->supervisor);
    if (daemon->link_port) {
        http_close_port(daemon->link_port);
        lease_wake(daemon->broker.lease);
    }
    http_stop(&daemon->link);
    http_stop(&daemon->link_port);
    fd_close(&daemon->link_listener);
    http_stop(&daemon->metrics);
    monitor_free(&daemon->broker.monitor);
    fd_close(&daemon->metrics_listener);
    fd_close(&daemon->supervisor.metrics_ends[0]);
    fd_close(&daemon->supervisor.metrics_ends[1]);
    if (owns_sockets) {
        unlink(paths->admin_socket);
        unlink(paths->link_socket);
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
    buf_free(&daemon->api_tls.cert);
    buf_free(&daemon->api_tls.key);
    buf_free(&daemon->link_tls.cert);
    buf_free(&daemon->link_tls.key);
    config_free(&daemon->broker.config);
    paths_free(&daemon->broker.paths);
    free(daemon);
    *handle = NULL;
}
