/* broker/servers.h: the broker's HTTP servers: the link, the admin API and metrics. */
#pragma once
#include "broker/link_channel.h"
#include "broker/ports.h"
#include "common/tls_files.h"

/* A server is NULL if it is not configured, or not running. */
struct servers {
    struct tls_files api_tls, link_tls;
    struct link_channel link_channel;
    struct http_server *link, *link_port, *local_api, *tcp_api, *metrics;
};

#define SERVERS_NONE ((struct servers){ .link_channel = LINK_CHANNEL_NONE })

/* Call servers_free whatever the result. */
MUST_USE bool servers_read_tls(struct servers *servers, const struct config *config,
                               struct err *err);

/* Each takes the ports that it serves. */
MUST_USE bool servers_start_link(struct servers *servers, struct broker *broker,
                                 struct ports *ports, struct err *err);
MUST_USE bool servers_start_metrics(struct servers *servers, struct broker *broker,
                                    struct ports *ports, struct err *err);
MUST_USE bool servers_start_api(struct servers *servers, struct broker *broker, struct ports *ports,
                                struct err *err);

/* The link outlasts the API, whose calls may be waiting for injectors to confirm a change. */
void servers_stop_api(struct servers *servers);
void servers_stop_link(struct servers *servers, struct lease *lease);

/* Once those two have stopped. */
void servers_free(struct servers *servers);
