#include "injector/run/ports.h"

#include <stdlib.h>

#include "injector/net/listener.h"
#include "injector/pipeline/direct.h"
#include "injector/pipeline/entrance.h"
#include "injector/run/name_server.h"

struct port {
    struct ports *ports;
    struct handover_socket socket;
    struct listener listener;
    struct watch *datagrams;
};

struct ports {
    struct pipeline *pipeline;
    struct sandbox *sandbox;
    size_t count;
    struct port items[];
};

static void on_accepted(struct listener *listener, int fd)
{
    const struct port *port = CONTAINER_OF(listener, struct port, listener);
    struct visitor *visitor = visitor_accept(port->ports->pipeline, port->ports->sandbox, fd);

    if (!visitor)
        return;
    if (port->socket.role == SOCKET_PROXY)
        entrance_open(visitor);
    else if (port->socket.role == SOCKET_DIRECT)
        direct_open(visitor);
    else
        name_server_serve(visitor->conn);
}

static void on_datagram(void *port)
{
    name_server_answer_datagram(((struct port *)port)->socket.fd);
}

static bool start_port(struct port *port, struct err *err)
{
    struct pipeline *pipeline = port->ports->pipeline;
    int fd = port->socket.fd;

    if (port->socket.role == SOCKET_DNS_UDP)
        return watch_start(pipeline->loop, fd, on_datagram, port, &port->datagrams, err);
    return listener_start(&port->listener, pipeline->loop, &pipeline->pool, fd, on_accepted, err);
}

bool ports_start(struct pipeline *pipeline, struct sandbox *sandbox,
                 const struct handover_sockets *sockets, struct ports **out, struct err *err)
{
    struct ports *ports = *out = calloc(1, sizeof(*ports) + sockets->count * sizeof(struct port));

    if (!ports)
        return fail_memory(err);
    ports->pipeline = pipeline;
    ports->sandbox = sandbox;
    ports->count = sockets->count;
    for (size_t i = 0; i < sockets->count; i++) {
        ports->items[i] = (struct port){ .ports = ports, .socket = sockets->items[i] };
        if (!start_port(&ports->items[i], err)) {
            ports_stop(out);
            return false;
        }
    }
    return true;
}

void ports_stop(struct ports **ports)
{
    for (size_t i = 0; *ports && i < (*ports)->count; i++) {
        listener_stop(&(*ports)->items[i].listener);
        watch_stop(&(*ports)->items[i].datagrams);
    }
    free(*ports);
    *ports = NULL;
}
