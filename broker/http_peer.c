#include <stdlib.h>
#include <unistd.h>

#include "broker/http_internal.h"
#include "common/file.h"

static int socket_of(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);

    return info ? info->connect_fd : -1;
}

struct http_peer *http_peer_of(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT);

    return info ? info->socket_context : NULL;
}

bool http_peer_is_own_user(struct MHD_Connection *connection)
{
    uid_t uid;

    return unix_peer_uid(socket_of(connection), &uid) && uid == geteuid();
}

struct address http_peer_address(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    struct address peer;

    return info && address_from_socket(info->client_addr, &peer) ? peer : (struct address){ 0 };
}

struct slice http_peer_bearer(struct MHD_Connection *connection)
{
    struct slice value = slice_of(http_header(connection, "Authorization"));

    return slice_take_prefix_nocase(&value, S("Bearer ")) ? slice_trim(value) : S("");
}

void http_peer_check_key(struct http_peer *peer, struct MHD_Connection *connection,
                         bool has_small_body)
{
    const struct http_options *options = &peer->server->options;

    peer->drops_body = false;
    if (!options->knows_key || (options->caller_limit && has_small_body))
        return;
    peer->drops_body = !options->knows_key(options->context, http_peer_bearer(connection));
    if (!peer->drops_body && !options->caller_limit)
        strangers_remove(&peer->server->strangers, peer->fd);
}

bool http_vouch(const struct http_request *request, const char *caller, struct err *err)
{
    struct http_peer *peer = request->connection;

    if (peer && peer->drops_body) {
        err_set(err, &ERR_UNAVAILABLE, "the key could not be checked when the request began");
        return fail_hint(err, "Nothing was done. Try again.");
    }
    if (!peer || peer->caller)
        return true;
    struct http_server *server = peer->server;
    if (!callers_enter(&server->callers, caller, server->options.caller_limit, &peer->caller, err))
        return false;
    strangers_remove(&server->strangers, peer->fd);
    return true;
}

void http_peer_notify(void *context, struct MHD_Connection *connection, void **state,
                      enum MHD_ConnectionNotificationCode event)
{
    struct http_server *server = context;
    struct http_peer *peer = *state;

    if (!server->options.stranger_limit)
        return;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        const struct address address = http_peer_address(connection);

        *state = peer = malloc(sizeof(*peer));
        if (!peer)
            return;
        *peer = (struct http_peer){ .server = server, .fd = socket_of(connection) };
        strangers_add(&server->strangers, peer->fd, &address);
    } else if (peer) {
        strangers_remove(&server->strangers, peer->fd);
        callers_leave(&server->callers, &peer->caller);
        free(peer);
    }
}
