/* broker/http_internal.h: what the server's files share.
 *
 *   http.c         its life cycle, and receiving a request
 *   http_peer.c    who is on a connection, and counting it against them
 *   http_answer.c  from a whole request to its response */
#pragma once
#include <microhttpd.h>
#include <sodium.h>
#include <stdatomic.h>

#include "broker/callers.h"
#include "broker/http.h"
#include "broker/strangers.h"

#define HTTP_HEAD_LIMIT (32 * KIB)

struct http_server {
    struct http_options options;
    struct MHD_Daemon *daemon;
    int closed_port; /* -1 while libmicrohttpd has the listener */
    atomic_uint in_hand, answering;
    atomic_bool stopping;
    struct strangers strangers;
    struct callers callers;
};

/* One connection, on a server that counts strangers. */
struct http_peer {
    struct http_server *server;
    int fd;
    struct caller *caller;
    bool drops_body; /* of its present request */
};

struct http_exchange {
    struct buf body;
    size_t received;
    bool is_in_hand; /* its head came before the server began to stop */
    bool answering;
};

/* libmicrohttpd lends its read buffer as const, and never reads these bytes again. */
static inline void http_wipe_lent(const char *bytes, size_t len)
{
    sodium_memzero((char *)bytes, len);
}

/* NULL if the request has none. */
static inline const char *http_header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* http_peer.c */

/* For MHD_OPTION_NOTIFY_CONNECTION. context is the server. */
void http_peer_notify(void *context, struct MHD_Connection *connection, void **state,
                      enum MHD_ConnectionNotificationCode event);
/* NULL if the server counts no strangers. */
struct http_peer *http_peer_of(struct MHD_Connection *connection);
/* Zeroed if it is not known. */
struct address http_peer_address(struct MHD_Connection *connection);
bool http_peer_is_own_user(struct MHD_Connection *connection);
/* Empty for any other scheme. */
struct slice http_peer_bearer(struct MHD_Connection *connection);
/* At each request's head: sets drops_body. */
void http_peer_check_key(struct http_peer *peer, struct MHD_Connection *connection,
                         bool has_small_body);

/* http_answer.c */

enum MHD_Result http_answer(struct http_server *server, struct MHD_Connection *connection,
                            struct http_exchange *exchange, const char *method, const char *path);
