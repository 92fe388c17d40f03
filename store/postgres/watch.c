/* store/postgres/watch.c: store_watch, by LISTEN on a connection and a thread of its own. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/log.h"
#include "store/internal.h"
#include "store/postgres/connection.h"

#define RETRY_MS 250

struct store_watch {
    struct store *store;
    store_news *call;
    void *context;
    struct store_watch *next;
};

struct listener {
    struct store *store;
    pthread_t thread;
    int stop_fd;
};

static void tell_watchers(struct store *store)
{
    pthread_mutex_lock(&store->watch_lock);
    for (const struct store_watch *watch = store->watches; watch; watch = watch->next)
        watch->call(watch->context);
    pthread_mutex_unlock(&store->watch_lock);
}

/* Waits for fd, unless that is -1. False once it is time to stop. */
static bool await(const struct listener *listener, int fd, int timeout_ms)
{
    struct pollfd ready[] = { { listener->stop_fd, POLLIN, 0 }, { fd, POLLIN, 0 } };

    while (poll(ready, COUNT(ready), timeout_ms) < 0 && errno == EINTR)
        continue;
    return ready[0].revents == 0;
}

static bool take_notifications(PGconn *handle)
{
    bool has_any = false;

    for (PGnotify *one = PQnotifies(handle); one; one = PQnotifies(handle)) {
        PQfreemem(one);
        has_any = true;
    }
    return has_any;
}

/* True when told to stop. Keepalives end the wait on a connection that has fallen silent. */
static bool relay(const struct listener *listener, struct pg_connection *connection)
{
    take_notifications(connection->handle);
    tell_watchers(listener->store); /* of whatever they missed */
    while (await(listener, PQsocket(connection->handle), -1)) {
        if (!PQconsumeInput(connection->handle))
            return pg_fail_lost(connection);
        if (take_notifications(connection->handle))
            tell_watchers(listener->store);
    }
    return true;
}

static void *listen_until_stopped(void *argument)
{
    const struct listener *listener = argument;
    OWNED(pg_disconnect) struct pg_connection connection = { 0 };
    bool is_down = false;

    do {
        if (pg_connect(&connection, listener->store->path, DB_READ) &&
            pg_send_once(&connection, "LISTEN " PG_CHANNEL) && pg_finish(&connection, NULL)) {
            if (is_down)
                log_line(LOG_INFO, "PostgreSQL is back");
            is_down = false;
            if (relay(listener, &connection))
                break;
        }
        if (!is_down)
            log_line(LOG_WARNING, "%s; trying again until it is back", connection.failure.message);
        is_down = true;
    } while (await(listener, -1, RETRY_MS));
    return NULL;
}

static bool listener_start(struct store *store, struct err *err)
{
    struct listener *listener = malloc(sizeof(*listener));

    if (!listener)
        return fail_memory(err);
    *listener = (struct listener){ .store = store, .stop_fd = eventfd(0, EFD_CLOEXEC) };
    if (listener->stop_fd >= 0) {
        errno = pthread_create(&listener->thread, NULL, listen_until_stopped, listener);
        if (errno == 0) {
            store->listener = listener;
            return true;
        }
    }
    err_set_errno(err, "cannot start to watch the store");
    if (listener->stop_fd >= 0)
        close(listener->stop_fd);
    free(listener);
    return false;
}

void listener_stop(struct listener **listener)
{
    if (!*listener)
        return;
    eventfd_write((*listener)->stop_fd, 1);
    pthread_join((*listener)->thread, NULL);
    close((*listener)->stop_fd);
    free(*listener);
    *listener = NULL;
}

bool store_watch(struct store *store, store_news *call, void *context, struct store_watch **out,
                 struct err *err)
{
    *out = NULL;
    if (!store->is_shared)
        return true;

    struct store_watch *watch = malloc(sizeof(*watch));
    if (!watch)
        return fail_memory(err);
    pthread_mutex_lock(&store->watch_lock);
    bool ok = store->listener || listener_start(store, err);
    if (ok) {
        *watch = (struct store_watch){ store, call, context, store->watches };
        *out = store->watches = watch;
    }
    pthread_mutex_unlock(&store->watch_lock);
    if (!ok)
        free(watch);
    return ok;
}

void store_unwatch(struct store_watch **watch)
{
    if (!*watch)
        return;

    struct store *store = (*watch)->store;
    pthread_mutex_lock(&store->watch_lock);
    struct store_watch **link = &store->watches;
    while (*link != *watch)
        link = &(*link)->next;
    *link = (*watch)->next;
    pthread_mutex_unlock(&store->watch_lock);
    free(*watch);
    *watch = NULL;
}
