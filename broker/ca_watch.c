#include "broker/ca_watch.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "broker/ca.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "store/ca.h"
#include "store/grant.h"

#define LOOK_MS SECOND_MS

struct ca_watch {
    struct store *store;
    struct lease *lease;
    const char *path;

    pthread_mutex_t looking;   /* held for a whole look, so that ca.pem never goes back */
    pthread_mutex_t view_lock; /* held briefly, also to replace seen */
    struct ca_state seen;
    int64_t counter; /* the store's, when seen was read */

    int stop[2]; /* shutting the second end stops the thread */
    pthread_t thread;
    bool running;
};

static bool publish(const char *path, struct slice bundle, struct err *err)
{
    OWNED(buf_free) struct buf published = BUF(CA_BUNDLE_LIMIT);

    return (file_read(path, &published, err) && slice_equal(bundle, buf_slice(&published))) ||
           file_write(path, bundle, 0644, err);
}

static bool same_root(const struct ca_state *a, const struct ca_state *b)
{
    return json_equal(json_object_get(a->view, "root"), json_object_get(b->view, "root"));
}

static bool catch_up(struct ca_watch *watch, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(ca_state_free) struct ca_state state = CA_STATE_INIT;
    struct err erasure;

    if (!store_read(watch->store, &txn, err))
        return false;
    int64_t counter = store_counter(txn);
    if (counter == watch->counter)
        return true;
    if (!ca_read(txn, &state, err))
        return false;
    store_end(&txn);

    if (watch->seen.view && !same_root(&state, &watch->seen) &&
        !store_ca_erase_replaced(watch->store, &erasure))
        log_failure(LOG_WARNING, "the old root's sealed key may stay in the store's files for now",
                    &erasure);
    if (!json_equal(state.view, watch->seen.view) &&
        !publish(watch->path, buf_slice(&state.bundle), err))
        return false;

    pthread_mutex_lock(&watch->view_lock);
    struct ca_state older = watch->seen;
    watch->seen = state;
    pthread_mutex_unlock(&watch->view_lock);
    state = older;
    watch->counter = counter;
    return true;
}

/* Takes the step that is next from the state that was seen, unless another broker has. */
static bool take_step(struct ca_watch *watch, struct err *err)
{
    static const struct store_actor actor = { "locum", "the overlap has ended" };
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(ca_state_free) struct ca_state state = CA_STATE_INIT;

    if (!store_write(watch->store, &txn, err) || !ca_read(txn, &state, err))
        return false;
    if (!json_equal(state.view, watch->seen.view))
        return true;
    return (state.has_retired_root ? ca_unpublish(txn, err) : ca_retire(txn, &actor, err)) &&
           store_commit(&txn, err);
}

static bool look(struct ca_watch *watch, struct err *err)
{
    const struct ca_state *seen = &watch->seen;

    while (catch_up(watch, err)) {
        if (seen->has_retired_root)
            lease_settle(watch->lease, watch->counter);
        else if (!seen->retires_at_ms || clock_wall_ms() < seen->retires_at_ms)
            return true;
        if (!take_step(watch, err))
            return false;
    }
    return false;
}

bool ca_watch_look(struct ca_watch *watch, struct err *err)
{
    pthread_mutex_lock(&watch->looking);
    bool ok = look(watch, err);
    pthread_mutex_unlock(&watch->looking);
    return ok;
}

json_t *ca_watch_view(struct ca_watch *watch)
{
    pthread_mutex_lock(&watch->view_lock);
    json_t *view = json_deep_copy(watch->seen.view);
    pthread_mutex_unlock(&watch->view_lock);
    return view;
}

static void *run(void *argument)
{
    struct ca_watch *watch = argument;
    struct pollfd stop = { .fd = watch->stop[0], .events = POLLIN };
    bool failing = false;
    struct err err;

    while (poll(&stop, 1, (int)LOOK_MS) <= 0) {
        bool ok = ca_watch_look(watch, &err);

        if (!ok && !failing)
            log_failure(LOG_WARNING, "cannot keep the CA's file up to date", &err);
        failing = !ok;
    }
    return NULL;
}

bool ca_watch_start(struct store *store, struct lease *lease, const char *path,
                    struct ca_watch **out, struct err *err)
{
    struct ca_watch *watch = malloc(sizeof(*watch));

    *out = watch;
    if (!watch)
        return fail_memory(err);
    *watch = (struct ca_watch){ .store = store,
                                .lease = lease,
                                .path = path,
                                .looking = PTHREAD_MUTEX_INITIALIZER,
                                .view_lock = PTHREAD_MUTEX_INITIALIZER,
                                .seen = CA_STATE_INIT,
                                .counter = -1,
                                .stop = { -1, -1 } };
    if (!ca_ensure(store, err) || !catch_up(watch, err))
        return false;
    watch->running = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, watch->stop) == 0 &&
                     pthread_create(&watch->thread, NULL, run, watch) == 0;
    return watch->running || fail(err, &ERR_INTERNAL, "cannot start a thread");
}

void ca_watch_stop(struct ca_watch **handle)
{
    struct ca_watch *watch = *handle;

    if (!watch)
        return;
    if (watch->running) {
        shutdown(watch->stop[1], SHUT_WR);
        pthread_join(watch->thread, NULL);
    }
    fd_close(&watch->stop[0]);
    fd_close(&watch->stop[1]);
    ca_state_free(&watch->seen);
    free(watch);
    *handle = NULL;
}
