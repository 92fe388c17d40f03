#include "broker/lease.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "broker/condvar.h"
#include "broker/document.h"
#include "broker/http.h"
#include "broker/stats.h"
#include "broker/warden.h"
#include "common/clock.h"
#include "store/canaries.h"
#include "store/catalog.h"
#include "store/grant.h"

/* Long enough for an injector that has just died to be replaced, and to deliver its spool. */
#define FLUSH_WAIT_MS (5 * SECOND_MS)

/* The broker's own injector is asked to flush from here and by the store, and is sent the sum. */
struct flushes {
    int64_t here, stored;
};

struct lease {
    struct store *store;
    int64_t length_ms;
    bool has_own;
    bool own_is_on_roll;   /* since other brokers must wait for it too */
    struct warden *warden; /* NULL while the roll can only be empty */

    struct condvar state; /* never held across a call to the store */
    int64_t counter;      /* the highest that a change has announced */
    uint64_t news;        /* rises with anything that injectors should hear of */
    int64_t flush_wanted; /* rises with each reader of the audit */
    uint64_t generation;  /* rises when the own injector exits */

    struct {
        uint8_t key_digest[crypto_hash_sha256_BYTES]; /* zero, which no key has, if none runs */
        struct injector_id id;
        pid_t pid;
        uint64_t asks;
        int64_t applied;
        struct flushes flush_sent, flushed;
        int64_t end_ms;   /* of the last lease granted, on the steady clock */
        int64_t bound_ms; /* of any that is being granted, too */
        char problem[LEASE_PROBLEM_SIZE];
    } own;
};

static void spread_news(void *context)
{
    struct lease *lease = context;

    condvar_lock(&lease->state);
    lease->news++;
    condvar_wake_all(&lease->state);
    condvar_unlock(&lease->state);
}

static bool is_roll_empty(struct store *store, bool *out, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(injector_rows_free) struct injector_rows rows = { 0 };

    if (!store_read(store, &txn, err) || !store_injectors(txn, &rows, err))
        return false;
    *out = rows.count == 0;
    return true;
}

bool lease_create(struct store *store, const struct config *config, struct lease **out,
                  struct err *err)
{
    struct lease *lease = *out = malloc(sizeof(*lease));
    bool is_alone = !config->link.is_on && !store_is_shared(store);

    if (!lease)
        return fail_memory(err);
    *lease = (struct lease){ .store = store,
                             .length_ms = config->injector.lease_ms,
                             .has_own = config->injector.serves,
                             .own_is_on_roll = store_is_shared(store),
                             .state = CONDVAR_INIT,
                             .own.applied = -1 };
    /* The leases that an earlier broker granted still count, even if the link is now off. */
    if (is_alone && !is_roll_empty(store, &is_alone, err))
        return false;
    return is_alone || warden_start(store, spread_news, lease, &lease->warden, err);
}

void lease_free(struct lease **lease)
{
    if (!*lease)
        return;
    warden_stop(&(*lease)->warden);
    sodium_memzero(*lease, sizeof(**lease));
    free(*lease);
    *lease = NULL;
}

/* The broker's own injector. */

void lease_admit(struct lease *lease, char key[LINK_KEY_LEN + 1])
{
    uint8_t bytes[LINK_KEY_LEN / 2];

    randombytes_buf(bytes, sizeof(bytes));
    sodium_bin2hex(key, LINK_KEY_LEN + 1, bytes, sizeof(bytes));
    sodium_memzero(bytes, sizeof(bytes));
    condvar_lock(&lease->state);
    crypto_hash_sha256(lease->own.key_digest, (const uint8_t *)key, LINK_KEY_LEN);
    lease->own.id = (struct injector_id){ .name = OWN_INJECTOR_NAME };
    id_generate("inj", lease->own.id.instance);
    condvar_unlock(&lease->state);
}

void lease_set_pid(struct lease *lease, pid_t pid)
{
    condvar_lock(&lease->state);
    lease->own.pid = pid;
    condvar_unlock(&lease->state);
}

void lease_dismiss(struct lease *lease, const char *why)
{
    struct err err;

    condvar_lock(&lease->state);
    struct injector_id id = lease->own.id;
    sodium_memzero(&lease->own, sizeof(lease->own));
    lease->own.applied = -1;
    snprintf(lease->own.problem, LEASE_PROBLEM_SIZE, "%s", why);
    lease->generation++;
    condvar_wake_all(&lease->state);
    condvar_unlock(&lease->state);
    if (lease->own_is_on_roll && id.instance[0] && !lease_leave(lease, &id, &err))
        log_failure(LOG_WARNING, "the injector that has exited may delay a revocation", &err);
}

bool lease_admits(struct lease *lease, struct slice key, struct injector_id *id)
{
    uint8_t digest[sizeof(lease->own.key_digest)];

    crypto_hash_sha256(digest, key.ptr, key.len);
    condvar_lock(&lease->state);
    bool admitted = sodium_memcmp(digest, lease->own.key_digest, sizeof(digest)) == 0;
    *id = lease->own.id;
    condvar_unlock(&lease->state);
    return admitted;
}

/* Renewing. */

struct renewal {
    struct lease *lease;
    struct roll_report report;
    bool is_own, is_on_roll;
    uint64_t news; /* as it was before the store was read */
    struct roll_signing signing;
    struct roll_standing standing;
    int64_t flush_here;
};

static bool is_replaced(const struct renewal *renewal)
{
    return renewal->is_own && !injector_id_equal(&renewal->report.id, &renewal->lease->own.id);
}

static bool fail_replaced(struct err *err)
{
    return fail(err, &ERR_UNAUTHENTICATED, "this injector was replaced");
}

static bool take_report(struct renewal *renewal, struct err *err)
{
    struct lease *lease = renewal->lease;
    struct roll_report *report = &renewal->report;

    condvar_lock(&lease->state);
    bool replaced = is_replaced(renewal);
    renewal->news = lease->news;
    if (renewal->is_own && !replaced) {
        lease->own.asks++;
        lease->own.applied = report->applied;
        if (report->flushed >= lease->own.flush_sent.here + lease->own.flush_sent.stored)
            lease->own.flushed = lease->own.flush_sent;
        report->flushed = lease->own.flushed.stored;
        snprintf(lease->own.problem, LEASE_PROBLEM_SIZE, "%s", report->problem);
        condvar_wake_all(&lease->state);
    }
    condvar_unlock(&lease->state);
    return !replaced || fail_replaced(err);
}

static bool sign_roll(struct renewal *renewal, struct err *err)
{
    struct lease *lease = renewal->lease;

    if (!renewal->is_on_roll)
        return true;
    if (!roll_sign(lease->store, &renewal->report, lease->length_ms, &renewal->signing, err))
        return false;
    if (renewal->signing.wrote)
        warden_wake(lease->warden);
    warden_heard(lease->warden, &renewal->report.id);
    return true;
}

static bool has_news(const struct renewal *renewal)
{
    const struct lease *lease = renewal->lease;

    if (renewal->is_own && lease->own.flush_sent.here < lease->flush_wanted)
        return true;
    if (!renewal->is_on_roll)
        return renewal->report.applied < lease->counter || renewal->news != lease->news;
    return renewal->signing.has_news || renewal->news != lease->news;
}

static bool await_news(struct renewal *renewal, int64_t deadline_ms, struct err *err)
{
    struct lease *lease = renewal->lease;

    condvar_lock(&lease->state);
    while (!is_replaced(renewal) && !has_news(renewal) && condvar_wait(&lease->state, deadline_ms))
        continue;
    bool replaced = is_replaced(renewal);
    /* Set before the store is read: a change either is in this answer, or finds this bound. */
    if (renewal->is_own && !replaced) {
        lease->own.bound_ms = clock_steady_ms() + lease->length_ms;
        renewal->flush_here = lease->flush_wanted;
    }
    condvar_unlock(&lease->state);
    return !replaced || fail_replaced(err);
}

static bool add_catalog(struct store_txn *txn, bool is_reset, json_t *answer, struct err *err)
{
    OWNED(json_release) json_t *canaries = NULL;
    json_t *catalog = NULL;

    return store_canary_values(txn, &canaries, err) &&
           document_set(answer, "canaries", json_incref(canaries), err) &&
           store_catalog(txn, is_reset, &catalog, err) &&
           document_set(answer, "catalog", catalog, err);
}

/* Caller owns *out whatever the result. */
static bool read_answer(struct renewal *renewal, json_t **out, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    const struct lease *lease = renewal->lease;
    struct roll_standing *standing = &renewal->standing;
    struct store_changes news;

    *standing = (struct roll_standing){ .may_lease = true };
    if (!store_read(lease->store, &txn, err) ||
        (renewal->is_on_roll && !roll_standing(txn, &renewal->report, lease->length_ms,
                                               &renewal->signing, standing, err)) ||
        !store_changes_since(txn, standing->must_reset ? -1 : renewal->report.applied, &news, err))
        return false;
    *out = json_pack("{s:I, s:I, s:I, s:b, s:o}", "counter", (json_int_t)store_counter(txn),
                     "lease_ms", (json_int_t)(standing->may_lease ? lease->length_ms : 0), "flush",
                     (json_int_t)renewal->flush_here + standing->flush, "reset", news.reset,
                     "changes", news.changes);
    if (!*out)
        return fail_memory(err);
    return !news.secrets_changed || add_catalog(txn, news.reset, *out, err);
}

static void note_answer(const struct renewal *renewal)
{
    struct lease *lease = renewal->lease;

    condvar_lock(&lease->state);
    if (renewal->is_own && !is_replaced(renewal)) {
        lease->own.flush_sent = (struct flushes){ renewal->flush_here, renewal->standing.flush };
        if (renewal->standing.may_lease)
            lease->own.end_ms = lease->own.bound_ms;
    }
    condvar_unlock(&lease->state);
}

bool lease_renew(struct lease *lease, const struct roll_report *report, json_t **out,
                 struct err *err)
{
    struct renewal renewal = { .lease = lease,
                               .report = *report,
                               .is_own = !report->enrolment,
                               .is_on_roll = report->enrolment || lease->own_is_on_roll };
    int64_t hold_ms = report->may_wait ? lease->length_ms / 5 : 0;
    int64_t deadline = clock_steady_ms() + int64_min(hold_ms, SECOND_MS);

    *out = NULL;
    if (!take_report(&renewal, err) || !sign_roll(&renewal, err) ||
        !await_news(&renewal, deadline, err) || !read_answer(&renewal, out, err)) {
        json_release(out);
        return false;
    }
    note_answer(&renewal);
    return true;
}

bool lease_leave(struct lease *lease, const struct injector_id *id, struct err *err)
{
    if (!roll_leave(lease->store, id, err))
        return false;
    warden_wake(lease->warden);
    return true;
}

/* Waiting on injectors. */

void lease_announce(struct lease *lease, int64_t counter)
{
    condvar_lock(&lease->state);
    bool is_news = counter > lease->counter;
    if (is_news) {
        lease->counter = counter;
        lease->news++;
        condvar_wake_all(&lease->state);
    }
    condvar_unlock(&lease->state);
    if (is_news && lease->warden)
        warden_wake(lease->warden);
}

void lease_wake(struct lease *lease)
{
    spread_news(lease);
}

static void settle_own(struct lease *lease, int64_t counter)
{
    condvar_lock(&lease->state);
    /* Any later lease comes with the change, and starts only once that has been acted on. */
    int64_t deadline = lease->own.bound_ms;
    uint64_t generation = lease->generation;

    while (lease->own.applied < counter && lease->generation == generation &&
           condvar_wait(&lease->state, deadline))
        continue;
    condvar_unlock(&lease->state);
}

/* lag_ms is the longest lease of those on the roll that had not confirmed counter. */
static void settle(struct lease *lease, int64_t counter, int64_t lag_ms)
{
    int64_t started_us = clock_steady_us(), deadline = warden_lease_end(lag_ms);

    lease_announce(lease, counter);
    if (!lease->own_is_on_roll)
        settle_own(lease, counter);
    if (lag_ms > 0)
        warden_settle(lease->warden, counter, deadline);
    histogram_observe(&broker_stats.revocation_waits, clock_steady_us() - started_us);
}

/* The bound is read first, so that it is known even if the store is lost just after. */
bool lease_commit(struct lease *lease, struct store_txn **txn, struct err *err)
{
    int64_t counter = store_counter(*txn), lag_ms = 0;

    if ((lease->warden && !store_injectors_lag(*txn, &lag_ms, err)) || !store_commit(txn, err))
        return false;
    settle(lease, counter, lag_ms);
    return true;
}

static int64_t read_lag(struct lease *lease)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    struct warden_view view;
    int64_t lag_ms = 0;
    struct err err;

    if (store_read(lease->store, &txn, &err) && store_injectors_lag(txn, &lag_ms, &err))
        return lag_ms;
    warden_view(lease->warden, &view);
    return int64_max(view.longest_ms, lease->length_ms);
}

void lease_settle(struct lease *lease, int64_t counter)
{
    settle(lease, counter, lease->warden ? read_lag(lease) : 0);
}

bool lease_flush(struct lease *lease)
{
    int64_t deadline = clock_steady_ms() + FLUSH_WAIT_MS;

    condvar_lock(&lease->state);
    int64_t wanted = lease->has_own ? ++lease->flush_wanted : 0;
    condvar_wake_all(&lease->state);
    condvar_unlock(&lease->state);

    bool others_flushed = !lease->warden || warden_flush(lease->warden);

    condvar_lock(&lease->state);
    while (lease->own.flushed.here < wanted && condvar_wait(&lease->state, deadline))
        continue;
    bool own_flushed = lease->own.flushed.here >= wanted;
    condvar_unlock(&lease->state);
    return own_flushed && others_flushed;
}

void lease_status(struct lease *lease, struct lease_status *out)
{
    struct warden_view view = { 0 };

    if (lease->warden)
        warden_view(lease->warden, &view);
    *out = (struct lease_status){ .injectors = view.injectors,
                                  .behind = view.behind,
                                  .silent_below = view.silent_below };
    if (!lease->has_own)
        return;

    condvar_lock(&lease->state);
    bool started = lease->own.applied >= 0;
    const char *problem = lease->own.problem;

    out->pid = lease->own.pid;
    out->asks = lease->own.asks;
    out->held = started && clock_steady_ms() < lease->own.end_ms;
    out->injectors += out->pid && !lease->own_is_on_roll;
    if (started && !out->held)
        problem = "the injector has not renewed its lease, so it refuses requests";
    else if (!started && !problem[0])
        problem = "the injector is starting";
    snprintf(out->problem, sizeof(out->problem), "%s", problem);
    condvar_unlock(&lease->state);
}
