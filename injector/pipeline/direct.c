#include "injector/pipeline/direct.h"

#include <stdlib.h>

#include "injector/errors.h"
#include "injector/http/raw.h"
#include "injector/pipeline/entrance.h"
#include "injector/pipeline/exchange.h"

/* A connection until it is clear where it wants to go. Nothing is consumed meanwhile. */
struct direct {
    struct visitor *visitor; /* conn keeps it */
    struct conn *conn;
    struct origin origin;
    struct hello *hello;
    size_t hello_len; /* read so far */
    int64_t opened_ms;
};

static void dispose(struct direct *direct)
{
    hello_free(&direct->hello);
    free(direct);
}

static void give_up(struct direct *direct)
{
    conn_close(direct->conn);
    dispose(direct);
}

/* From here it is as if the client had asked for a CONNECT: a tunnel, or else intercepted. */
static void go_on_with_tls(struct direct *direct)
{
    struct stream *agent = raw_open(direct->conn, &ERR_CLIENT_GONE);
    const char *name = hello_server_name(direct->hello);

    if (name[0])
        memcpy(direct->origin.host, name, strlen(name) + 1);
    direct->origin.tls = true;
    if (agent)
        exchange_start_direct(direct->visitor, agent, &direct->origin);
    dispose(direct);
}

static bool hello_is_whole(struct direct *direct, struct slice bytes)
{
    struct slice fresh = slice_skip(bytes, direct->hello_len);

    direct->hello_len = bytes.len;
    return fresh.len && hello_read(direct->hello, fresh) != HELLO_INCOMPLETE;
}

static size_t on_input(void *owner, struct slice bytes)
{
    struct direct *direct = owner;

    if (bytes.len && bytes.ptr[0] != SSL3_RT_HANDSHAKE) {
        entrance_open_plain(direct->visitor, &direct->origin);
        dispose(direct);
        return 0;
    }
    if (bytes.len && !direct->hello)
        direct->hello = hello_make(NULL);
    if (direct->hello && hello_is_whole(direct, bytes))
        go_on_with_tls(direct);
    else if (direct->conn->end != CONN_OPEN || bytes.len >= CONN_UNREAD_MAX ||
             (bytes.len && !direct->hello))
        give_up(direct);
    return 0;
}

static void on_tick(void *owner)
{
    struct direct *direct = owner;
    const struct pipeline *pipeline = direct->visitor->pipeline;

    if (pipeline->loop->stopping || pipeline->loop->now_ms - direct->opened_ms >
                                        pipeline->services->settings.timeouts.header_ms)
        give_up(direct);
}

static bool read_dialled(int fd, struct origin *out)
{
    struct sockaddr_storage name;
    socklen_t size = sizeof(name);
    struct address address;

    if (getsockname(fd, (struct sockaddr *)&name, &size) != 0 ||
        !address_from_socket((struct sockaddr *)&name, &address))
        return false;
    address_format_ip(&address, out->host);
    out->port = address.port;
    return true;
}

void direct_open(struct visitor *visitor)
{
    static const struct conn_events events = { .on_input = on_input, .on_tick = on_tick };
    struct conn *conn = visitor->conn;
    struct direct *direct = malloc(sizeof(*direct));

    if (!direct) {
        conn_close(conn);
        return;
    }
    *direct = (struct direct){ .visitor = visitor, .conn = conn, .opened_ms = conn->loop->now_ms };
    if (read_dialled(conn->fd, &direct->origin))
        conn_set_owner(conn, &events, direct);
    else
        give_up(direct);
}
