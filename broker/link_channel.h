/* broker/link_channel.h: taking the connections that the broker's own injector makes to the link.
 * It is confined, and can connect to no socket's path, so it passes them in (common/channel.h). */
#pragma once
#include <pthread.h>

#include "broker/http.h"

struct link_channel {
    int ends[2]; /* the broker's and the injector's, which outlives each injector */
    struct http_server *server;
    pthread_t thread;
    bool running;
};

#define LINK_CHANNEL_NONE ((struct link_channel){ .ends = { -1, -1 } })

/* Borrows server. channel must not move. Call link_channel_stop whatever the result. */
MUST_USE bool link_channel_start(struct link_channel *channel, struct http_server *server,
                                 struct err *err);

/* Safe to repeat. */
void link_channel_stop(struct link_channel *channel);
