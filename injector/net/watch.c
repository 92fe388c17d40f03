#include "injector/net/watch.h"

#include <stdlib.h>

struct watch {
    struct loop *loop;
    uv_poll_t poll;
    struct ticker ticker;
    bool resting;
    void (*on_readable)(void *owner);
    void *owner;
};

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct watch *watch = CONTAINER_OF(poll, struct watch, poll);

    (void)events;
    watch->resting = status < 0; /* libuv has stopped watching */
    loop_update_time(watch->loop);
    watch->on_readable(watch->owner);
}

static void on_tick(struct ticker *ticker)
{
    struct watch *watch = CONTAINER_OF(ticker, struct watch, ticker);

    if (watch->resting)
        watch->resting = uv_poll_start(&watch->poll, UV_READABLE, on_poll) != 0;
}

bool watch_start(struct loop *loop, int fd, void (*on_readable)(void *owner), void *owner,
                 struct watch **out, struct err *err)
{
    struct watch *watch = calloc(1, sizeof(*watch));

    *out = NULL;
    if (!watch)
        return fail_memory(err);
    int status = uv_poll_init_socket(&loop->uv, &watch->poll, fd);
    if (status != 0) {
        free(watch);
        return fail(err, &ERR_INTERNAL, "cannot watch descriptor %d: %s", fd, uv_strerror(status));
    }
    watch->loop = loop;
    watch->on_readable = on_readable;
    watch->owner = owner;
    watch->resting = uv_poll_start(&watch->poll, UV_READABLE, on_poll) != 0;
    ticker_start(loop, &watch->ticker, on_tick);
    *out = watch;
    return true;
}

void watch_rest(struct watch *watch)
{
    uv_poll_stop(&watch->poll);
    watch->resting = true;
    loop_rouse(watch->loop);
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct watch, poll));
}

void watch_stop(struct watch **watch)
{
    if (!*watch)
        return;
    ticker_stop(&(*watch)->ticker);
    uv_close((uv_handle_t *)&(*watch)->poll, on_closed);
    *watch = NULL;
}
