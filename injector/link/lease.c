#include "injector/link/lease.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "common/ca.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/safeguards.h"
#include "common/x509.h"
#include "injector/errors.h"
#include "injector/health.h"
#include "injector/link/failover.h"
#include "injector/thread.h"

#define CALL_TIMEOUT_MS (10 * SECOND_MS)
#define LEAVE_TIMEOUT_MS (2 * SECOND_MS)
#define RETRY_MS 100

struct lease {
    struct lease_setup setup;
    struct link_client *client;
    struct catalog *catalog;
    struct canaries *canaries;
    int64_t applied;          /* -1 at first */
    bool wants_reset;         /* a store has gone back, and may use the same counters again */
    int64_t flush, flushed;   /* the last that was asked for, and that was honoured */
    struct failover failover; /* of a remote injector */
    _Atomic int64_t until_ms;
    pthread_t thread;
    bool running;
};

bool lease_is_held(const struct lease *lease, int64_t now_ms)
{
    return now_ms < atomic_load_explicit(&lease->until_ms, memory_order_acquire);
}

bool lease_was_ever_held(const struct lease *lease)
{
    return atomic_load_explicit(&lease->until_ms, memory_order_acquire) != 0;
}

static bool is_remote(const struct lease *lease)
{
    return lease->setup.target->brokers != NULL;
}

static int64_t timeout_ms(const struct lease *lease)
{
    return is_remote(lease) ? failover_timeout_ms(&lease->failover) : CALL_TIMEOUT_MS;
}

static bool replace_intermediate(struct lease *lease, struct err *err)
{
    OWNED(cert_key_free) EVP_PKEY *key = NULL;
    OWNED(cert_free) X509 *certificate = NULL;
    OWNED(buf_free) struct buf pem = BUF(4 * KIB);
    OWNED(json_release) json_t *answer = NULL;

    return cert_key_generate(&key, err) && cert_public_key_to_pem(key, &pem, err) &&
           link_post(lease->client, "certificate",
                     json_pack("{ss%}", "public_key", (const char *)pem.ptr, pem.len),
                     timeout_ms(lease), &answer, err) &&
           cert_from_pem(json_slice(json_object_get(answer, "certificate")), &certificate, err) &&
           authority_set_intermediate(lease->setup.authority, certificate, key, err);
}

static bool renew_intermediate(struct lease *lease, struct err *err)
{
    return !authority_needs_intermediate(lease->setup.authority, clock_wall_ms()) ||
           replace_intermediate(lease, err);
}

static bool names_the_ca(const json_t *changes)
{
    for (size_t i = 0; i < json_array_size(changes); i++) {
        if (slice_is(json_slice(json_object_get(json_array_get(changes, i), "id")), CA_CHANGE_ID))
            return true;
    }
    return false;
}

static bool spread_news(struct lease *lease, const json_t *answer, struct err *err)
{
    struct news news = { .counter = -1 };
    json_t *changes = NULL, *definitions = NULL;
    OWNED(catalog_free) struct catalog *catalog = NULL;
    struct canaries *canaries = NULL;

    if (!json_get_int(answer, "counter", 0, INT64_MAX, &news.counter, err) ||
        !json_get_bool(answer, "reset", &news.reset, err) ||
        !json_get_array(answer, "changes", SIZE_MAX, &changes, err) ||
        !json_get_array(answer, "catalog", SIZE_MAX, &definitions, err))
        return false;
    if (news.counter < 0 || (!definitions && lease->applied < 0))
        return fail(err, &ERR_INVALID, "the lease lacks its counter or catalog");
    if (is_remote(lease) && news.counter < lease->applied) {
        lease->wants_reset = true;
        err_set(err, &ERR_BROKER_UNAVAILABLE,
                "the broker's store is behind, so it may not know of a revocation");
        return fail_hint(err, "All brokers must use one primary database. If it was replaced on "
                              "purpose, restart this injector.");
    }
    if (news.counter == lease->applied && !news.reset && !definitions)
        return true;
    if ((news.reset || names_the_ca(changes)) && !replace_intermediate(lease, err))
        return false;
    if (definitions && !(catalog_make(definitions, &catalog, err) &&
                         canaries_make(json_object_get(answer, "canaries"), &canaries, err)))
        return false;

    news.changes = changes;
    news.catalog = catalog ? catalog : lease->catalog;
    news.canaries = catalog ? canaries : lease->canaries;
    lease->setup.spread(lease->setup.context, &news);
    lease->applied = news.counter;
    lease->wants_reset &= !news.reset;
    if (catalog) {
        catalog_free(&lease->catalog);
        canaries_free(&lease->canaries);
        lease->catalog = catalog;
        lease->canaries = canaries;
        catalog = NULL;
    }
    return true;
}

static bool renew(struct lease *lease, struct err *err)
{
    OWNED(json_release) json_t *answer = NULL;

    /* Not straight after the answer that asked for it: the records must follow a change of broker.
     */
    if (lease->flush != lease->flushed)
        shipper_flush(lease->setup.shipper);
    lease->flushed = lease->flush;

    int64_t asked_at_ms = clock_steady_ms(), length_ms = 0;
    bool may_wait = !is_remote(lease) || failover_may_wait(&lease->failover);
    json_t *applied =
        lease->applied < 0 || lease->wants_reset ? json_null() : json_integer(lease->applied);

    if (!link_post(lease->client, "lease",
                   json_pack("{so sI ss? sb ss so}", "applied", applied, "flushed",
                             (json_int_t)lease->flushed, "problem", health_problem(), "wait",
                             may_wait, "version", LOCUM_VERSION, "lacks",
                             safeguards_to_json(safeguards_lacking())),
                   timeout_ms(lease), &answer, err) ||
        !json_get_int(answer, "lease_ms", 0, 365 * DAY_MS, &length_ms, err) ||
        !json_get_int(answer, "flush", 0, INT64_MAX, &lease->flush, err) ||
        !spread_news(lease, answer, err))
        return false;

    /* Only now, and from the asking: the broker's own count then always ends later. With no length,
     * the news must be confirmed first, and the lease from before stands. */
    if (length_ms > 0) {
        lease->failover.lease_ms = length_ms;
        atomic_store_explicit(&lease->until_ms, asked_at_ms + length_ms, memory_order_release);
    }
    return true;
}

static void *keep_with_own_broker(void *argument)
{
    struct lease *lease = argument;
    bool failing = false;
    struct err err;

    while (!link_client_is_cancelled(lease->client)) {
        bool ok = renew(lease, &err) && renew_intermediate(lease, &err);

        if (link_client_is_cancelled(lease->client))
            break;
        if (!ok && !failing)
            log_failure(LOG_WARNING, "cannot renew the lease; requests will be refused", &err);
        if (ok && failing)
            log_line(LOG_INFO, "the lease is held again");
        failing = !ok;
        if (failing)
            clock_sleep_ms(RETRY_MS);
    }
    return NULL;
}

static bool greet(struct lease *lease, struct err *err)
{
    OWNED(json_release) json_t *hello = NULL;

    return link_post(lease->client, "hello", json_pack("{ss}", "version", LOCUM_VERSION),
                     timeout_ms(lease), &hello, err) &&
           brokers_note_hello(lease->setup.target->brokers, hello, err);
}

/* Each broker's fault is logged when it changes. */
static void complain(const char *url, const struct err *err, struct err *last)
{
    if (strcmp(err->message, last->message) != 0)
        log_failure(LOG_WARNING, url, err);
    *last = *err;
}

static void *keep_with_any_broker(void *argument)
{
    struct lease *lease = argument;
    struct brokers *brokers = lease->setup.target->brokers;
    struct failover *failover = &lease->failover;
    struct err err, complaints[JOIN_MAX_BROKERS] = { 0 };

    for (bool is_joined = false, was_held = false;;) {
        const char *url = brokers->join->brokers[failover->index].url;

        link_client_pin(lease->client, failover->index);
        bool ok = (is_joined || greet(lease, &err)) && renew_intermediate(lease, &err) &&
                  renew(lease, &err);
        if (link_client_is_cancelled(lease->client))
            return NULL;

        bool is_held = lease_is_held(lease, clock_steady_ms());
        if (was_held && !is_held)
            log_line(LOG_WARNING, "the lease has run out, so requests are refused");
        was_held = is_held;
        if (!ok) {
            complain(url, &err, &complaints[failover->index]);
            link_client_pause(lease->client, failover_note_failure(failover));
        } else if (!is_joined && is_held) {
            brokers_choose(brokers, failover->index);
            failover->failures = 0;
            complaints[failover->index].message[0] = '\0';
            log_line(LOG_INFO, "joined %s", url);
        }
        is_joined = ok && (is_joined || is_held);
    }
}

/* So that the workers have a catalog to refuse requests with. */
static bool spread_empty_catalog(struct lease *lease, struct err *err)
{
    if (!catalog_make(NULL, &lease->catalog, err))
        return false;
    lease->setup.spread(lease->setup.context, &(struct news){ .catalog = lease->catalog });
    return true;
}

static bool win_first(struct lease *lease, struct err *err)
{
    while (!lease_was_ever_held(lease)) {
        if (!renew(lease, err))
            return false;
    }
    return true;
}

bool lease_make(const struct lease_setup *setup, struct lease **out, struct err *err)
{
    *out = calloc(1, sizeof(**out));
    if (!*out)
        return fail_memory(err);
    (*out)->setup = *setup;
    (*out)->applied = -1;
    if (is_remote(*out))
        (*out)->failover.count = (unsigned)setup->target->brokers->join->broker_count;
    if (link_client_open(setup->target, &(*out)->client, err))
        return true;
    lease_free(out);
    return false;
}

bool lease_start(struct lease *lease, struct err *err)
{
    if (is_remote(lease))
        lease->running = spread_empty_catalog(lease, err) &&
                         thread_start(&lease->thread, keep_with_any_broker, lease, err);
    else
        lease->running =
            win_first(lease, err) && thread_start(&lease->thread, keep_with_own_broker, lease, err);
    return lease->running;
}

void lease_stop(struct lease *lease)
{
    if (!lease->running)
        return;
    link_client_cancel(lease->client);
    pthread_join(lease->thread, NULL);
    lease->running = false;
}

void lease_give_up(struct lease *lease)
{
    OWNED(link_client_close) struct link_client *client = NULL;
    OWNED(json_release) json_t *answer = NULL;
    struct err err;

    if (is_remote(lease) && lease->applied >= 0 &&
        !(link_client_open(lease->setup.target, &client, &err) &&
          link_post(client, "leave", json_object(), LEAVE_TIMEOUT_MS, &answer, &err)))
        log_failure(LOG_WARNING, "cannot tell a broker that this injector has left", &err);
}

void lease_free(struct lease **lease)
{
    if (!*lease)
        return;
    lease_stop(*lease);
    link_client_close(&(*lease)->client);
    catalog_free(&(*lease)->catalog);
    canaries_free(&(*lease)->canaries);
    free(*lease);
    *lease = NULL;
}
