#include "broker/link_channel.h"

#include <errno.h>

#include "common/channel.h"

static void *run(void *argument)
{
    const struct link_channel *channel = argument;

    for (int fd = -1; channel_accept(channel->ends[0], &fd);) {
        if (fd >= 0)
            http_adopt(channel->server, fd);
    }
    return NULL;
}

bool link_channel_start(struct link_channel *channel, struct http_server *server, struct err *err)
{
    channel->server = server;
    if (!channel_make(channel->ends, err))
        return false;
    errno = pthread_create(&channel->thread, NULL, run, channel);
    channel->running = errno == 0;
    return channel->running || fail_errno(err, "cannot start a thread");
}

void link_channel_stop(struct link_channel *channel)
{
    if (channel->running) {
        shutdown(channel->ends[0], SHUT_RDWR);
        pthread_join(channel->thread, NULL);
    }
    channel->running = false;
    fd_close(&channel->ends[0]);
    fd_close(&channel->ends[1]);
}
