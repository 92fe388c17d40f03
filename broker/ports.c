#include "broker/ports.h"

#include <stdio.h>

#include "broker/local_port.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/port.h"

#define PROXY_PORT_PATIENCE_MS SECOND_MS
#define ORPHAN_PATIENCE_MS (10 * SECOND_MS)

/* A broker that was killed leaves its sockets' files, and an injector that keeps the proxy port
 * until it notices. On a busy machine that takes seconds. */
static int64_t proxy_port_patience(const struct broker *broker)
{
    return file_exists(broker->paths.run_socket) ? ORPHAN_PATIENCE_MS : PROXY_PORT_PATIENCE_MS;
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

static bool bind_api_port(struct broker *broker, struct ports *ports, struct err *err)
{
    struct config *config = &broker->config;

    if (claim_port(&config->broker.listen, 0, &ports->api, err))
        return true;
    if (config->broker.listen_given)
        return false;
    /* Local commands use the socket, so a default that nobody chose need not stop them. */
    log_line(LOG_WARNING, "%s; the API takes a free port instead", err->message);
    config->broker.listen.port = 0;
    return claim_port(&config->broker.listen, 0, &ports->api, err);
}

/* Many clients cannot speak TLS to a proxy, and on loopback they have no need to. */
static bool claim_local_proxy_port(struct broker *broker, struct ports *ports, struct err *err)
{
    struct address *address = &broker->config.injector.local_listen;

    if (!local_port_claim(&broker->paths, proxy_port_patience(broker), address, &ports->local_proxy,
                          err))
        return false;
    format_url("http", address, broker->local_proxy_url);
    return true;
}

static bool claim_proxy_ports(struct broker *broker, struct ports *ports, struct err *err)
{
    struct config *config = &broker->config;

    if (config->injector.serves &&
        !claim_port(&config->injector.listen, proxy_port_patience(broker), &ports->proxy, err))
        return fail_context(err, "%s: injector: listen", broker->paths.config_file);
    format_url(config->injector.cert_file ? "https" : "http", &config->injector.listen,
               broker->proxy_url);
    return !config->injector.serves || !config->injector.cert_file ||
           claim_local_proxy_port(broker, ports, err);
}

static bool claim_api_port(struct broker *broker, struct ports *ports, struct err *err)
{
    const struct config *config = &broker->config;

    if (!config->broker.serves_tcp)
        return true;
    if (!bind_api_port(broker, ports, err))
        return fail_context(err, "%s: broker: listen", broker->paths.config_file);
    format_url(config->broker.cert_file ? "https" : "http", &config->broker.listen,
               broker->api_url);
    return true;
}

static bool claim_link_port(struct broker *broker, struct ports *ports, struct err *err)
{
    if (!broker->config.link.is_on)
        return true;
    raise_file_limit(); /* each injector keeps several connections open */
    if (!claim_port(&broker->config.link.listen, 0, &ports->link, err))
        return fail_context(err, "%s: link: listen", broker->paths.config_file);
    format_url("https", &broker->config.link.listen, broker->link_url);
    return true;
}

static bool claim_metrics_port(struct broker *broker, struct ports *ports, struct err *err)
{
    if (!broker->config.metrics.is_on)
        return true;
    if (!claim_port(&broker->config.metrics.listen, 0, &ports->metrics, err))
        return fail_context(err, "%s: metrics: listen", broker->paths.config_file);
    format_url("http", &broker->config.metrics.listen, broker->metrics_url);
    return true;
}

bool ports_claim(struct broker *broker, struct ports *ports, struct err *err)
{
    return claim_proxy_ports(broker, ports, err) && claim_api_port(broker, ports, err) &&
           claim_link_port(broker, ports, err) && claim_metrics_port(broker, ports, err);
}

void ports_close_injectors(struct ports *ports)
{
    fd_close(&ports->proxy);
    fd_close(&ports->local_proxy);
    fd_close(&ports->runs);
}

void ports_close(struct ports *ports)
{
    ports_close_injectors(ports);
    fd_close(&ports->api);
    fd_close(&ports->link);
    fd_close(&ports->metrics);
}
