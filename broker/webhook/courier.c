#include "broker/webhook/courier.h"

#include <pthread.h>
#include <stdlib.h>

#include "broker/document.h"
#include "broker/webhook/endpoint.h"
#include "common/clock.h"
#include "store/audit.h"
#include "store/outbox.h"

/* The delay doubles from a second to an hour, so these take about a day. */
#define MAX_ATTEMPTS 36
#define MAX_DELAY_MS HOUR_MS
/* CLOCK_MONOTONIC stands still while the machine sleeps, so no wait is long. */
#define MAX_WAIT_MS MINUTE_MS
#define WAIT_FOR_STORE_MS (10 * SECOND_MS)
#define CLAIM_MS MINUTE_MS /* longer than an attempt takes */
/* No broker that had the webhook would have kept a message for this long. */
#define ORPHAN_AGE_MS (7 * DAY_MS)

struct courier {
    struct couriers *all;
    struct endpoint endpoint;
    pthread_t thread;
    bool running, woken;
};

struct couriers {
    struct courier items[WEBHOOKS_MAX];
    size_t count;
    struct store *store;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    atomic_bool stopping;
};

static int64_t retry_delay_ms(int64_t attempts, int64_t asked_ms)
{
    int64_t delay_ms = SECOND_MS << (attempts - 1);

    delay_ms = int64_max(asked_ms, delay_ms);
    return int64_min(delay_ms, MAX_DELAY_MS);
}

static bool give_up(struct store_txn *txn, const char *webhook,
                    const struct outbox_message *message, const struct err *why, struct err *err)
{
    log_line(LOG_ERROR, "webhook %s: gave up on %s: %s", webhook, message->id, why->message);
    return outbox_remove(txn, message->id, err) &&
           store_audit(txn, "webhook.failed", &(struct store_actor){ "locum", NULL },
                       json_pack("{ss ss? ss}", "webhook", webhook, "event",
                                 document_string(message->document, "type"), "problem",
                                 why->message),
                       err);
}

static bool note_failure(struct store_txn *txn, const char *webhook, struct outbox_message *message,
                         int64_t asked_ms, const struct err *why, struct err *err)
{
    if (!message->document || message->attempts >= MAX_ATTEMPTS - 1)
        return give_up(txn, webhook, message, why, err);
    message->due_at_ms = clock_wall_ms() + retry_delay_ms(++message->attempts, asked_ms);
    log_line(message->attempts == 1 ? LOG_WARNING : LOG_DEBUG,
             "webhook %s: %s will be tried again: %s. %s", webhook, message->id, why->message,
             why->hint);
    return outbox_postpone(txn, message, err);
}

static bool deliver(struct courier *courier, struct outbox_message *message, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    struct attempt attempt = { message->id, message->document, &courier->all->stopping, 0 };
    struct err why;
    bool accepted = message->document
                        ? endpoint_post(&courier->endpoint, &attempt, &why)
                        : fail(&why, &ERR_STORE_DAMAGED, "the message was edited outside Locum");

    if (!store_write(courier->all->store, &txn, err))
        return false;
    if (accepted)
        return outbox_remove(txn, message->id, err) && store_commit(&txn, err);
    /* An attempt that was cut short does not count, and gives up its claim. */
    if (atomic_load(attempt.cancelled))
        return outbox_postpone(txn, message, err) && store_commit(&txn, err);
    return note_failure(txn, courier->endpoint.webhook->name, message, attempt.retry_after_ms, &why,
                        err) &&
           store_commit(&txn, err);
}

/* Puts it off for other brokers' couriers, which take it up only if this one is lost. */
static bool claim(struct store_txn **txn, struct outbox_message message, struct err *err)
{
    message.due_at_ms = clock_wall_ms() + CLAIM_MS;
    return outbox_postpone(*txn, &message, err) && store_commit(txn, err);
}

/* Delivers one message, or sets how long there is nothing to do. */
static bool step(struct courier *courier, int64_t *wait_ms, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    struct outbox_message message;
    struct store *store = courier->all->store;
    int64_t now_ms = clock_wall_ms();

    /* As a writer, so as to come after the transaction that woke it. */
    if (!store_write(store, &txn, err) ||
        !outbox_next(txn, courier->endpoint.webhook->name, now_ms, &message, err))
        return false;

    /* One that is due later than any delay was put off before the clock went back. */
    bool is_due = message.due_at_ms <= now_ms || message.due_at_ms > now_ms + 2 * MAX_DELAY_MS;
    *wait_ms = !message.id[0] ? MAX_WAIT_MS : is_due ? 0 : message.due_at_ms - now_ms;
    bool ok = *wait_ms > 0 || !store_is_shared(store) || claim(&txn, message, err);
    store_end(&txn);
    ok = ok && (*wait_ms > 0 || deliver(courier, &message, err));
    json_decref(message.document);
    return ok;
}

static void rest(struct courier *courier, int64_t wait_ms)
{
    struct couriers *all = courier->all;
    struct timespec until = clock_monotonic_after(int64_min(wait_ms, MAX_WAIT_MS));

    pthread_mutex_lock(&all->mutex);
    while (!courier->woken && !atomic_load(&all->stopping) &&
           pthread_cond_clockwait(&all->changed, &all->mutex, CLOCK_MONOTONIC, &until) == 0)
        continue;
    courier->woken = false;
    pthread_mutex_unlock(&all->mutex);
}

static void *run(void *argument)
{
    struct courier *courier = argument;
    struct err err;

    while (!atomic_load(&courier->all->stopping)) {
        int64_t wait_ms = 0;

        if (!step(courier, &wait_ms, &err)) {
            log_failure(LOG_ERROR, "cannot keep the webhooks' outbox", &err);
            wait_ms = WAIT_FOR_STORE_MS;
        }
        rest(courier, wait_ms);
    }
    return NULL;
}

void courier_wake(struct couriers *couriers, size_t index)
{
    pthread_mutex_lock(&couriers->mutex);
    couriers->items[index].woken = true;
    pthread_cond_broadcast(&couriers->changed);
    pthread_mutex_unlock(&couriers->mutex);
}

bool courier_try(struct couriers *couriers, size_t index, const json_t *event, struct err *err)
{
    char id[ID_SIZE];

    id_generate("msg", id);
    return endpoint_post(&couriers->items[index].endpoint,
                         &(struct attempt){ id, event, &couriers->stopping, 0 }, err);
}

bool couriers_make(const struct config *config, struct couriers **out, struct err *err)
{
    struct couriers *all = *out = malloc(sizeof(*all));

    if (!all)
        return fail_memory(err);
    *all = (struct couriers){ .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER };
    while (all->count < config->webhooks.count) {
        const struct webhook *webhook = &config->webhooks.items[all->count];
        struct courier *courier = &all->items[all->count++];

        courier->all = all;
        if (!endpoint_read(config, webhook, &courier->endpoint, err))
            return fail_context(err, "webhooks: %s", webhook->name);
    }
    return true;
}

/* A restart is how a webhook's settings are mended. Other brokers may have claims, and webhooks
 * that this one lacks. */
static bool restart_outbox(const struct couriers *couriers, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    const char *names[WEBHOOKS_MAX] = { NULL };

    for (size_t i = 0; i < couriers->count; i++)
        names[i] = couriers->items[i].endpoint.webhook->name;
    if (!store_write(couriers->store, &txn, err))
        return false;

    bool is_shared = store_is_shared(couriers->store);
    int64_t now_ms = clock_wall_ms();
    return outbox_hasten(txn, names, couriers->count, is_shared ? now_ms + 2 * CLAIM_MS : 0, err) &&
           outbox_remove_others(txn, names, couriers->count,
                                is_shared ? now_ms - ORPHAN_AGE_MS : INT64_MAX, err) &&
           store_commit(&txn, err);
}

bool couriers_start(struct couriers *couriers, struct store *store, struct err *err)
{
    couriers->store = store;
    if (!restart_outbox(couriers, err))
        return false;
    for (size_t i = 0; i < couriers->count; i++) {
        struct courier *courier = &couriers->items[i];

        courier->running = pthread_create(&courier->thread, NULL, run, courier) == 0;
        if (!courier->running)
            return fail(err, &ERR_INTERNAL, "cannot start a thread");
    }
    return true;
}

void couriers_free(struct couriers **handle)
{
    struct couriers *all = *handle;

    if (!all)
        return;
    atomic_store(&all->stopping, true);
    for (size_t i = 0; i < all->count; i++) {
        courier_wake(all, i);
        if (all->items[i].running)
            pthread_join(all->items[i].thread, NULL);
        endpoint_free(&all->items[i].endpoint);
    }
    free(all);
    *handle = NULL;
}
