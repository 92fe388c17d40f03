#include "injector/link/shipper.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/log.h"
#include "injector/thread.h"

/* Each batch costs the broker a commit, so they are large, but they never wait long. */
#define BATCH_RECORDS 2048
#define BATCH_WAIT_MS 250
#define BATCH_MAX_SIZE (4 * MIB)
#define DELIVERY_TIMEOUT_MS (30 * SECOND_MS)
#define FLUSH_WAIT_MS SECOND_MS
#define STOP_PATIENCE_MS (5 * SECOND_MS)

struct shipper {
    struct spool *spool;
    struct link_client *client;
    struct buf batch;
    bool failing;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool urgent, stopping, stopped;
};

static void announce(struct shipper *shipper, bool *flag)
{
    pthread_mutex_lock(&shipper->lock);
    if (flag)
        *flag = true;
    pthread_cond_broadcast(&shipper->changed);
    pthread_mutex_unlock(&shipper->lock);
}

/* Returns how many records it delivered. */
static size_t deliver_batch(struct shipper *shipper)
{
    OWNED(json_release) json_t *answer = NULL;
    struct err err = { .kind = &ERR_INTERNAL, .message = "out of memory" };
    char id[ID_SIZE], route[64];

    buf_clear(&shipper->batch);
    size_t count = spool_peek(shipper->spool, id, &shipper->batch);
    if (count == 0)
        return 0;
    snprintf(route, sizeof(route), "records?spool=%s", id);
    if (!buf_ok(&shipper->batch) ||
        !link_post_bytes(shipper->client, route, buf_slice(&shipper->batch), DELIVERY_TIMEOUT_MS,
                         &answer, &err)) {
        if (!shipper->failing)
            log_failure(LOG_WARNING, "audit records wait in the spool", &err);
        shipper->failing = true;
        return 0;
    }
    shipper->failing = false;
    spool_drop(shipper->spool, count);
    announce(shipper, NULL);
    return count;
}

static void deliver_all_so_far(struct shipper *shipper)
{
    uint64_t finished = 0, delivered = 0;
    size_t count = 0;

    spool_progress(shipper->spool, &finished, &delivered);
    while ((count = deliver_batch(shipper)) > 0 && (delivered += count) < finished)
        continue;
}

static bool has_records(struct shipper *shipper)
{
    uint64_t finished = 0, delivered = 0;

    spool_progress(shipper->spool, &finished, &delivered);
    return delivered < finished;
}

static void *run(void *argument)
{
    struct shipper *shipper = argument;

    for (bool last = false; !last;) {
        pthread_mutex_lock(&shipper->lock);
        while (!shipper->stopping && !has_records(shipper))
            pthread_cond_wait(&shipper->changed, &shipper->lock);

        struct timespec deadline = clock_monotonic_after(BATCH_WAIT_MS);
        while (!shipper->stopping && (!shipper->urgent || shipper->failing) &&
               pthread_cond_timedwait(&shipper->changed, &shipper->lock, &deadline) == 0)
            continue;
        shipper->urgent = false;
        last = shipper->stopping;
        pthread_mutex_unlock(&shipper->lock);
        deliver_all_so_far(shipper);
        if (!has_records(shipper))
            buf_free(&shipper->batch);
    }
    announce(shipper, &shipper->stopped);
    return NULL;
}

void shipper_note_waiting(struct shipper *shipper, size_t waiting)
{
    if (waiting == 1)
        announce(shipper, NULL);
    else if (waiting % BATCH_RECORDS == 0)
        announce(shipper, &shipper->urgent);
}

void shipper_flush(struct shipper *shipper)
{
    struct timespec deadline = clock_monotonic_after(FLUSH_WAIT_MS);
    uint64_t wanted = 0, finished = 0, delivered = 0;

    spool_progress(shipper->spool, &wanted, &delivered);
    if (delivered >= wanted)
        return;
    announce(shipper, &shipper->urgent);
    pthread_mutex_lock(&shipper->lock);
    do {
        spool_progress(shipper->spool, &finished, &delivered);
    } while (delivered < wanted &&
             pthread_cond_timedwait(&shipper->changed, &shipper->lock, &deadline) == 0);
    pthread_mutex_unlock(&shipper->lock);
}

static void release(struct shipper *shipper)
{
    link_client_close(&shipper->client);
    buf_free(&shipper->batch);
    pthread_cond_destroy(&shipper->changed);
    pthread_mutex_destroy(&shipper->lock);
    free(shipper);
}

bool shipper_start(const struct link_target *target, struct spool *spool, struct shipper **out,
                   struct err *err)
{
    struct shipper *shipper = calloc(1, sizeof(*shipper));
    pthread_condattr_t monotonic;

    *out = NULL;
    if (!shipper)
        return fail_memory(err);
    shipper->spool = spool;
    shipper->batch = BUF(BATCH_MAX_SIZE);
    pthread_mutex_init(&shipper->lock, NULL);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&shipper->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);

    if (!link_client_open(target, &shipper->client, err) ||
        !thread_start(&shipper->thread, run, shipper, err)) {
        release(shipper);
        return false;
    }
    *out = shipper;
    return true;
}

/* Each batch that is delivered renews its patience. */
static void wait_while_it_progresses(struct shipper *shipper)
{
    pthread_mutex_lock(&shipper->lock);
    for (int waited = 0; !shipper->stopped && waited == 0;) {
        struct timespec deadline = clock_monotonic_after(STOP_PATIENCE_MS);
        waited = pthread_cond_timedwait(&shipper->changed, &shipper->lock, &deadline);
    }
    pthread_mutex_unlock(&shipper->lock);
}

void shipper_stop(struct shipper **shipper)
{
    if (!*shipper)
        return;
    announce(*shipper, &(*shipper)->stopping);
    wait_while_it_progresses(*shipper);
    link_client_cancel((*shipper)->client);
    pthread_join((*shipper)->thread, NULL);
    release(*shipper);
    *shipper = NULL;
}
