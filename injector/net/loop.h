/* injector/net/loop.h: one thread's event loop. Only loop_post may be called from another. */
#pragma once
#include <pthread.h>
#include <uv.h>

#include "common/err.h"
#include "common/list.h"

#define LOOP_TICK_MS 500
#define LOOP_READ_SIZE (64 * KIB)

/* Work for later in this turn of the loop. Deferring keeps callbacks from nesting, and lets all
 * that one turn writes to a socket leave in one system call. */
struct task {
    struct list link;
    void (*run)(struct task *task);
};

/* Called every LOOP_TICK_MS, to check deadlines. On the last call loop.stopping is set, and the
 * owner must let go of all that it has on the loop. */
struct ticker {
    struct list link;
    void (*tick)(struct ticker *ticker);
};

struct loop {
    uv_loop_t uv;
    int64_t now_ms; /* steady, as of the current event */
    int64_t last_tick_ms, woke_at_ms;
    unsigned idle_ticks;
    bool draining, stopping;
    struct list tasks, tickers;
    struct list buffered; /* the connections that keep their buffers, quietest first */
    size_t conn_count, buffered_count;
    size_t most_held; /* those two together, at their highest since memory was last given back */
    int64_t gave_back_ms;
    uv_prepare_t before_poll;
    uv_check_t after_poll;
    uv_idle_t keep_turning;
    uv_timer_t timer;
    uv_async_t doorbell;
    pthread_mutex_t mail_lock;
    struct list mail;
    /* Shared by all connections, so that an idle one needs no buffer. A read may also complete
     * a TLS record that began in the one before. */
    uint8_t wire[LOOP_READ_SIZE], plain[LOOP_READ_SIZE + 32 * KIB];
};

MUST_USE bool loop_init(struct loop *loop, struct err *err);

/* Returns after loop_stop, with all released. */
void loop_run(struct loop *loop);

/* Sets loop.draining, and ticks at once. Owners then finish what they have, and take no more. */
void loop_drain(struct loop *loop);

/* Nothing may be posted after this. */
void loop_stop(struct loop *loop);

void loop_update_time(struct loop *loop);

/* A loop that has had no connection for a while ticks less often, to spare a battery. This brings
 * it back to LOOP_TICK_MS, as starting a ticker does. */
void loop_rouse(struct loop *loop);

/* Whether the machine or the process was asleep until a moment ago. */
bool loop_just_woke(const struct loop *loop);

void task_init(struct task *task, void (*run)(struct task *task));
/* Does nothing if the task is waiting already. */
void loop_defer(struct loop *loop, struct task *task);
void task_cancel(struct task *task);

/* From another thread: runs the task on the loop's. */
void loop_post(struct loop *loop, struct task *task);

void ticker_start(struct loop *loop, struct ticker *ticker, void (*tick)(struct ticker *ticker));
void ticker_stop(struct ticker *ticker);
