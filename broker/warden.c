#include "broker/warden.h"

#include <signal.h>
#include <stdlib.h>

#include "broker/condvar.h"
#include "broker/roll.h"
#include "common/clock.h"
#include "common/log.h"
#include "store/grant.h"

#define TICK_MS SECOND_MS
#define FLUSH_WAIT_MS (2 * SECOND_MS)
#define NEWCOMERS_KEPT 32

/* What is timed of one row, on the steady clock. 0: nothing is due. */
struct watch {
    struct injector_id id;
    int64_t applied, flushed, lease_ms;
    int64_t forget_at_ms; /* if it is still at `applied` */
    int64_t missed_at_ms; /* if it has not been heard again */
};

struct snapshot {
    struct injector_rows rows;
    int64_t counter, flush;
};

struct warden {
    struct store *store;
    struct store_watch *subscription;
    warden_news *news;
    void *context;
    pthread_t thread;
    bool running;

    struct condvar state;
    bool stopping, woken, wants_roll_call, has_read;
    struct watch *watches; /* only the thread replaces the array */
    size_t count;
    int64_t counter, flush;
    int64_t settled; /* the whole roll has confirmed this counter */
    int64_t longest_ms;
    struct injector_id own; /* this broker's injector, which is flushed without the store */
    struct injector_id newcomers[NEWCOMERS_KEPT]; /* heard before their rows were read; a ring */
    size_t newcomer_count;

    /* A reader of the audit takes a ticket, and one rise of the number serves all that wait. */
    int64_t tickets, tickets_served;
    int64_t flush_raised; /* for those; -1 if it could not be */
    int64_t silent_below;
};

int64_t warden_lease_end(int64_t lease_ms)
{
    /* With a hundredth more, for a machine whose clock runs slower than this one's. */
    return clock_steady_ms() + lease_ms + lease_ms / 100;
}

/* The search starts at hint, since the order of the rows seldom changes. */
static struct watch *find_watch(const struct warden *warden, const struct injector_id *id,
                                size_t hint)
{
    for (size_t i = 0; i < warden->count; i++) {
        struct watch *watch = &warden->watches[(hint + i) % warden->count];

        if (injector_id_equal(&watch->id, id))
            return watch;
    }
    return NULL;
}

/* The thread. */

static void snapshot_free(struct snapshot *snapshot)
{
    injector_rows_free(&snapshot->rows);
}

static bool read_snapshot(struct store *store, struct snapshot *out, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    if (!store_read(store, &txn, err))
        return false;
    out->counter = store_counter(txn);
    return store_injectors(txn, &out->rows, err) && store_flush_get(txn, &out->flush, err);
}

static struct watch watch_row(const struct injector_row *row, const struct watch *old,
                              int64_t counter)
{
    struct watch watch = { row->id, row->applied, row->flushed, row->lease_ms, 0, 0 };

    if (old)
        watch.missed_at_ms = old->missed_at_ms;
    if (old && old->applied == row->applied)
        watch.forget_at_ms = old->forget_at_ms;
    if (row->applied >= counter)
        watch.forget_at_ms = 0;
    else if (!watch.forget_at_ms)
        watch.forget_at_ms = warden_lease_end(row->lease_ms);
    return watch;
}

/* Any row that is there at the start may have been heard by this broker's predecessor alone. */
static bool was_heard_here(const struct warden *warden, const struct injector_id *id)
{
    for (size_t i = 0; i < NEWCOMERS_KEPT; i++) {
        if (injector_id_equal(&warden->newcomers[i], id))
            return true;
    }
    return !warden->has_read;
}

static bool publish(struct warden *warden, const struct snapshot *snapshot, struct err *err)
{
    struct watch *watches = calloc(snapshot->rows.count + 1, sizeof(*watches));

    if (!watches)
        return fail_memory(err);
    condvar_lock(&warden->state);
    bool is_news = warden->counter != snapshot->counter || warden->flush != snapshot->flush;
    warden->settled = warden->counter = snapshot->counter;
    warden->flush = snapshot->flush;
    for (size_t i = 0; i < snapshot->rows.count; i++) {
        const struct injector_row *row = &snapshot->rows.items[i];
        const struct watch *old = find_watch(warden, &row->id, i);

        watches[i] = watch_row(row, old, snapshot->counter);
        if (!old && was_heard_here(warden, &row->id))
            watches[i].missed_at_ms = warden_lease_end(row->lease_ms);
        if (row->applied < warden->settled)
            warden->settled = row->applied;
        if (row->lease_ms > warden->longest_ms)
            warden->longest_ms = row->lease_ms;
    }
    free(warden->watches);
    warden->watches = watches;
    warden->count = snapshot->rows.count;
    warden->has_read = true;
    condvar_wake_all(&warden->state);
    condvar_unlock(&warden->state);
    if (is_news)
        warden->news(warden->context);
    return true;
}

static bool is_due(int64_t at_ms)
{
    return at_ms && clock_steady_ms() >= at_ms;
}

static bool forget_lapsed(struct warden *warden, struct err *err)
{
    for (size_t i = 0; i < warden->count; i++) {
        const struct watch *watch = &warden->watches[i];

        if (!is_due(watch->forget_at_ms))
            continue;
        if (!roll_forget(warden->store, &watch->id, watch->applied, err))
            return false;
        warden_wake(warden);
    }
    return true;
}

static bool call_roll_if_due(struct warden *warden, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    condvar_lock(&warden->state);
    for (struct watch *watch = warden->watches; watch < warden->watches + warden->count; watch++) {
        if (is_due(watch->missed_at_ms)) {
            warden->wants_roll_call |= !watch->forget_at_ms;
            watch->missed_at_ms = 0;
        }
    }
    bool wanted = warden->wants_roll_call;
    condvar_unlock(&warden->state);
    if (!wanted)
        return true;
    if (!store_write(warden->store, &txn, err) || !store_roll_call(txn, err) ||
        !store_commit(&txn, err))
        return false;
    condvar_lock(&warden->state);
    warden->wants_roll_call = false;
    warden->woken = true;
    condvar_unlock(&warden->state);
    return true;
}

static bool has_others(struct warden *warden)
{
    condvar_lock(&warden->state);
    bool found = warden->count > (find_watch(warden, &warden->own, 0) ? 1U : 0U);
    condvar_unlock(&warden->state);
    return found;
}

static bool raise_flush(struct warden *warden, int64_t *out, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    *out = 0;
    if (!has_others(warden))
        return true;
    warden_wake(warden);
    return store_write(warden->store, &txn, err) && store_flush_get(txn, out, err) &&
           store_flush_set(txn, ++*out, err) && store_commit(&txn, err);
}

/* Tickets are counted before the roll is read, so that nobody who had joined by then is missed. */
static bool make_round(struct warden *warden, int64_t tickets, struct err *err)
{
    OWNED(snapshot_free) struct snapshot snapshot = { 0 };
    int64_t raised = -1;
    bool ok = read_snapshot(warden->store, &snapshot, err) && publish(warden, &snapshot, err);

    if (tickets > warden->tickets_served) {
        ok = ok && raise_flush(warden, &raised, err);
        condvar_lock(&warden->state);
        warden->tickets_served = tickets;
        warden->flush_raised = ok ? raised : -1;
        condvar_wake_all(&warden->state);
        condvar_unlock(&warden->state);
    }
    return ok && forget_lapsed(warden, err) && call_roll_if_due(warden, err);
}

static int64_t sooner(int64_t at_ms, int64_t or_ms)
{
    return at_ms && at_ms < or_ms ? at_ms : or_ms;
}

static void rest(struct warden *warden, bool failing)
{
    int64_t until_ms = clock_steady_ms() + TICK_MS;

    for (size_t i = 0; !failing && i < warden->count; i++)
        until_ms = sooner(warden->watches[i].forget_at_ms,
                          sooner(warden->watches[i].missed_at_ms, until_ms));
    while (!warden->woken && !warden->stopping && condvar_wait(&warden->state, until_ms))
        continue;
    warden->woken = false;
}

static void *run(void *argument)
{
    struct warden *warden = argument;
    bool failing = false;
    struct err err;

    for (;;) {
        condvar_lock(&warden->state);
        rest(warden, failing);
        int64_t tickets = warden->tickets;
        bool stopping = warden->stopping;
        condvar_unlock(&warden->state);
        if (stopping)
            return NULL;

        bool ok = make_round(warden, tickets, &err);
        if (!ok && !failing)
            log_failure(LOG_WARNING, "cannot follow the roll of injectors", &err);
        failing = !ok;
    }
}

static void on_commit(void *warden)
{
    warden_wake(warden);
}

bool warden_start(struct store *store, warden_news *news, void *context, struct warden **out,
                  struct err *err)
{
    OWNED(snapshot_free) struct snapshot snapshot = { 0 };
    struct warden *warden = *out = malloc(sizeof(*warden));
    sigset_t all, before;

    if (!warden)
        return fail_memory(err);
    *warden =
        (struct warden){ .store = store, .news = news, .context = context, .state = CONDVAR_INIT };
    if (!read_snapshot(store, &snapshot, err) || !publish(warden, &snapshot, err))
        return false;
    /* Signals are for the supervisor's thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    warden->running = pthread_create(&warden->thread, NULL, run, warden) == 0;
    bool ok = warden->running ? store_watch(store, on_commit, warden, &warden->subscription, err)
                              : fail(err, &ERR_INTERNAL, "cannot start a thread");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ok;
}

void warden_stop(struct warden **handle)
{
    struct warden *warden = *handle;

    if (!warden)
        return;
    store_unwatch(&warden->subscription);
    condvar_lock(&warden->state);
    warden->stopping = true;
    condvar_wake_all(&warden->state);
    condvar_unlock(&warden->state);
    if (warden->running)
        pthread_join(warden->thread, NULL);
    free(warden->watches);
    free(warden);
    *handle = NULL;
}

/* Other threads. */

static void wake(struct warden *warden)
{
    warden->woken = true;
    condvar_wake_all(&warden->state);
}

void warden_wake(struct warden *warden)
{
    condvar_lock(&warden->state);
    wake(warden);
    condvar_unlock(&warden->state);
}

void warden_heard(struct warden *warden, const struct injector_id *id)
{
    condvar_lock(&warden->state);
    struct watch *watch = find_watch(warden, id, 0);
    if (watch)
        watch->missed_at_ms = warden_lease_end(watch->lease_ms);
    else
        warden->newcomers[warden->newcomer_count++ % NEWCOMERS_KEPT] = *id;
    if (strcmp(id->name, OWN_INJECTOR_NAME) == 0)
        warden->own = *id;
    condvar_unlock(&warden->state);
}

void warden_settle(struct warden *warden, int64_t counter, int64_t deadline_ms)
{
    condvar_lock(&warden->state);
    while (warden->settled < counter && condvar_wait(&warden->state, deadline_ms))
        continue;
    condvar_unlock(&warden->state);
}

/* Whether any has a `flushed` from low up to, but short of, flush. */
static bool any_owes(const struct warden *warden, int64_t low, int64_t flush)
{
    for (size_t i = 0; i < warden->count; i++) {
        if (warden->watches[i].flushed >= low && warden->watches[i].flushed < flush)
            return true;
    }
    return false;
}

bool warden_flush(struct warden *warden)
{
    int64_t deadline = clock_steady_ms() + FLUSH_WAIT_MS;

    condvar_lock(&warden->state);
    int64_t ticket = ++warden->tickets;
    wake(warden);
    while (warden->tickets_served < ticket && condvar_wait(&warden->state, deadline))
        continue;

    int64_t flush = warden->tickets_served >= ticket ? warden->flush_raised : -1;
    deadline = clock_steady_ms() + FLUSH_WAIT_MS;
    while (any_owes(warden, warden->silent_below, flush) && condvar_wait(&warden->state, deadline))
        continue;
    if (any_owes(warden, warden->silent_below, flush)) {
        warden->silent_below = flush;
        warden->wants_roll_call = true;
        wake(warden);
    }
    bool complete = flush >= 0 && !any_owes(warden, 0, flush);
    condvar_unlock(&warden->state);
    return complete;
}

void warden_view(struct warden *warden, struct warden_view *out)
{
    condvar_lock(&warden->state);
    *out = (struct warden_view){ .injectors = warden->count,
                                 .longest_ms = warden->longest_ms,
                                 .silent_below = warden->silent_below };
    for (size_t i = 0; i < warden->count; i++)
        out->behind += warden->watches[i].applied < warden->counter;
    condvar_unlock(&warden->state);
}
