#include "broker/servers.h"

#include "broker/api/routes.h"
#include "broker/console/site.h"
#include "broker/link.h"
#include "broker/link_gate.h"
#include "broker/monitor/monitor.h"
#include "common/file.h"

#define API_CONNECTION_LIMIT 2048
#define API_STRANGER_LIMIT 512
#define API_CALLER_LIMIT 512
#define API_IDLE_SECONDS 30
#define LINK_CONNECTION_LIMIT 256
#define LINK_PORT_CONNECTION_LIMIT 4096
#define LINK_PORT_STRANGER_LIMIT 128
#define LINK_PORT_IDLE_SECONDS 60
#define METRICS_STRANGER_LIMIT 64
/* With room for those that were put out, and have yet to leave. */
#define METRICS_CONNECTION_LIMIT 256

bool servers_read_tls(struct servers *servers, const struct config *config, struct err *err)
{
    bool has_own = config->link.cert_file != NULL;

    if (!tls_files_read(config->broker.cert_file, config->broker.key_file, &servers->api_tls, err))
        return fail_context(err, "broker");
    return !config->link.is_on ||
           tls_files_read(has_own ? config->link.cert_file : config->broker.cert_file,
                          has_own ? config->link.key_file : config->broker.key_file,
                          &servers->link_tls, err) ||
           fail_context(err, "link");
}

static bool serve_own_link(struct servers *servers, struct broker *broker, struct err *err)
{
    const struct http_options options = { .name = "link",
                                          .unix_socket = true,
                                          .body_limit = LINK_BODY_LIMIT,
                                          .connection_limit = LINK_CONNECTION_LIMIT,
                                          .handle = link_handle,
                                          .context = broker };

    return http_start(&options, &(int){ -1 }, &servers->link, err) &&
           link_channel_start(&servers->link_channel, servers->link, err);
}

static bool serve_link_port(struct servers *servers, struct broker *broker, struct ports *ports,
                            struct err *err)
{
    const struct http_options options = { .name = "link",
                                          .tls_cert = (const char *)servers->link_tls.chain.ptr,
                                          .tls_key = (const char *)servers->link_tls.key.ptr,
                                          .body_limit = LINK_BODY_LIMIT,
                                          .connection_limit = LINK_PORT_CONNECTION_LIMIT,
                                          .stranger_limit = LINK_PORT_STRANGER_LIMIT,
                                          .idle_seconds = LINK_PORT_IDLE_SECONDS,
                                          .handle = link_handle,
                                          .knows_key = link_knows_key,
                                          .context = broker };

    if (!broker->config.link.is_on)
        return true;
    log_line(LOG_INFO, "link: %s", broker->link_url);
    return http_start(&options, &ports->link, &servers->link_port, err);
}

bool servers_start_link(struct servers *servers, struct broker *broker, struct ports *ports,
                        struct err *err)
{
    return serve_own_link(servers, broker, err) && serve_link_port(servers, broker, ports, err);
}

bool servers_start_metrics(struct servers *servers, struct broker *broker, struct ports *ports,
                           struct err *err)
{
    const struct http_options options = { .name = "metrics",
                                          .connection_limit = METRICS_CONNECTION_LIMIT,
                                          .stranger_limit = METRICS_STRANGER_LIMIT,
                                          .idle_seconds = API_IDLE_SECONDS,
                                          .handle = monitor_handle,
                                          .context = broker->monitor };

    if (!broker->config.metrics.is_on)
        return true;
    log_line(LOG_INFO, "metrics: %s/metrics", broker->metrics_url);
    return http_start(&options, &ports->metrics, &servers->metrics, err);
}

/* Two servers, so that clients on TCP cannot use up the local admin's connections. */
bool servers_start_api(struct servers *servers, struct broker *broker, struct ports *ports,
                       struct err *err)
{
    const struct http_options common = { .name = "API",
                                         .body_limit = API_BODY_LIMIT,
                                         .connection_limit = API_CONNECTION_LIMIT,
                                         .idle_seconds = API_IDLE_SECONDS,
                                         .handle = api_handle,
                                         .context = broker };
    struct http_options local = common, tcp = common;
    int listener;

    local.unix_socket = true;
    tcp.stranger_limit = API_STRANGER_LIMIT;
    tcp.caller_limit = API_CALLER_LIMIT;
    tcp.knows_key = api_knows_key;
    tcp.handle = site_handle;
    tcp.headers = SITE_HEADERS;
    tcp.tls_cert = (const char *)servers->api_tls.chain.ptr;
    tcp.tls_key = (const char *)servers->api_tls.key.ptr;
    if (ports->api >= 0 && !http_start(&tcp, &ports->api, &servers->tcp_api, err))
        return false;
    return unix_listen(broker->paths.admin_socket, &listener, err) &&
           http_start(&local, &listener, &servers->local_api, err);
}

void servers_stop_api(struct servers *servers)
{
    http_stop(&servers->tcp_api);
    http_stop(&servers->local_api);
}

void servers_stop_link(struct servers *servers, struct lease *lease)
{
    if (servers->link_port) {
        http_close_port(servers->link_port);
        lease_wake(lease);
    }
    link_channel_stop(&servers->link_channel);
    http_stop(&servers->link);
    http_stop(&servers->link_port);
}

void servers_free(struct servers *servers)
{
    http_stop(&servers->metrics);
    tls_files_free(&servers->api_tls);
    tls_files_free(&servers->link_tls);
}
