#include "broker/ca_watch.h"

#include <pthread.h>
#include <stdlib.h>

#include "broker/ca.h"
#include "common/chore.h"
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

    struct chore chore;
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

static bool overlap_is_over(const struct ca_state *state)
{
    return state->retires_at_ms && clock_wall_ms() >= state->retires_at_ms;
}

static bool look(struct ca_watch *watch, struct err *err)
{
    const struct ca_state *seen = &watch->seen;

    while (catch_up(watch, err)) {
        if (seen->has_retired_root)
            lease_settle(watch->lease, watch->counter);
        else if (!overlap_is_over(seen))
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

/* An overlap that ran out while no broker ran ends before an injector can ask the old root. */
static bool look_first(struct ca_watch *watch, struct err *err)
{
    if (!catch_up(watch, err))
        return false;
    return watch->seen.has_retired_root || !overlap_is_over(&watch->seen) ||
           (take_step(watch, err) && catch_up(watch, err));
}

static bool look_again(void *watch, struct err *err)
{
    return ca_watch_look(watch, err);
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
                                .counter = -1 };
    const struct chore_job job = { look_again, watch, LOOK_MS,
                                   .complaint = "cannot keep the CA's file up to date" };
    return ca_ensure(store, err) && look_first(watch, err) && chore_start(&watch->chore, &job, err);
}

void ca_watch_stop(struct ca_watch **handle)
{
    struct ca_watch *watch = *handle;

    if (!watch)
        return;
    chore_stop(&watch->chore);
    ca_state_free(&watch->seen);
    free(watch);
    *handle = NULL;
}
