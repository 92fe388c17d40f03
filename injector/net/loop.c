#include "injector/net/loop.h"

#include <malloc.h>
#include <string.h>

#include "common/clock.h"

/* Tasks that keep deferring more must not starve the sockets. */
#define MAX_ROUNDS 8
#define SLEEP_GAP_MS (4 * SECOND_MS)
#define TICKS_TO_DOZE 4
#define DOZING_TICK_MS (SLEEP_GAP_MS / 2)
#define JUST_WOKE_MS (3 * SECOND_MS)
#define GIVE_BACK_EVERY_MS (2 * SECOND_MS)
#define CALLBACK_STACK_SIZE (64 * KIB)
#define WORTH_GIVING_BACK 64 /* connections, or sets of their buffers */

void loop_update_time(struct loop *loop)
{
    loop->now_ms = clock_steady_ms();
}

bool loop_just_woke(const struct loop *loop)
{
    return loop->now_ms - loop->last_tick_ms > SLEEP_GAP_MS ||
           (loop->woke_at_ms && loop->now_ms - loop->woke_at_ms < JUST_WOKE_MS);
}

void task_init(struct task *task, void (*run)(struct task *task))
{
    list_init(&task->link);
    task->run = run;
}

void loop_defer(struct loop *loop, struct task *task)
{
    if (list_is_empty(&task->link))
        list_append(&loop->tasks, &task->link);
}

void task_cancel(struct task *task)
{
    list_remove(&task->link);
}

static void do_nothing(uv_idle_t *idle)
{
    (void)idle;
}

static void run_round(struct loop *loop)
{
    struct list round;

    list_init(&round);
    list_move_all(&loop->tasks, &round);
    while (!list_is_empty(&round)) {
        struct task *task = CONTAINER_OF(list_take_first(&round), struct task, link);
        task->run(task);
    }
}

static void run_tasks(struct loop *loop)
{
    for (int i = 0; i < MAX_ROUNDS && !list_is_empty(&loop->tasks); i++)
        run_round(loop);
    if (list_is_empty(&loop->tasks))
        uv_idle_stop(&loop->keep_turning);
    else
        uv_idle_start(&loop->keep_turning, do_nothing);
}

static void on_before_poll(uv_prepare_t *handle)
{
    run_tasks(handle->loop->data);
}

static void on_after_poll(uv_check_t *handle)
{
    loop_update_time(handle->loop->data);
    run_tasks(handle->loop->data);
}

void loop_post(struct loop *loop, struct task *task)
{
    pthread_mutex_lock(&loop->mail_lock);
    list_append(&loop->mail, &task->link);
    uv_async_send(&loop->doorbell);
    pthread_mutex_unlock(&loop->mail_lock);
}

static void on_doorbell(uv_async_t *handle)
{
    struct loop *loop = handle->loop->data;

    pthread_mutex_lock(&loop->mail_lock);
    list_move_all(&loop->mail, &loop->tasks);
    pthread_mutex_unlock(&loop->mail_lock);
}

void ticker_start(struct loop *loop, struct ticker *ticker, void (*tick)(struct ticker *ticker))
{
    ticker->tick = tick;
    list_append(&loop->tickers, &ticker->link);
    loop_rouse(loop);
}

void ticker_stop(struct ticker *ticker)
{
    list_remove(&ticker->link);
}

/* Through a second list, so that a tick may stop any ticker. */
static void tick_all(struct loop *loop)
{
    struct list waiting;

    list_init(&waiting);
    list_move_all(&loop->tickers, &waiting);
    while (!list_is_empty(&waiting)) {
        struct ticker *ticker = CONTAINER_OF(list_take_first(&waiting), struct ticker, link);
        list_append(&loop->tickers, &ticker->link);
        ticker->tick(ticker);
    }
}

/* By itself, glibc returns to the system only what is free at the very end of a heap. */
static void give_back_memory(struct loop *loop)
{
    size_t held = loop->conn_count + loop->buffered_count;

    loop->most_held = size_max(loop->most_held, held);
    size_t released = loop->most_held - held;
    bool is_worth_it = released >= WORTH_GIVING_BACK || released > held;

    if (!is_worth_it || loop->now_ms - loop->gave_back_ms < GIVE_BACK_EVERY_MS)
        return;
    loop->most_held = held;
    loop->gave_back_ms = loop->now_ms;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

/* Only where there is something, so that pages which were never used still take no memory. */
static bool wipe_if_used(uint8_t *bytes, size_t size)
{
    static const uint8_t zeros[KIB];
    bool was_used = false;

    for (size_t at = 0; at < size; at += sizeof(zeros)) {
        size_t len = size_min(size - at, sizeof(zeros));

        if (memcmp(bytes + at, zeros, len) != 0) {
            explicit_bzero(bytes + at, len);
            was_used = true;
        }
    }
    return was_used;
}

__attribute__((noinline)) static void wipe_stack(void)
{
    uint8_t below[CALLBACK_STACK_SIZE];

    explicit_bzero(below, sizeof(below));
}

/* An upstream may have echoed a secret. Once a tick costs far less than after each read. */
static void wipe_what_was_read(struct loop *loop)
{
    bool has_read = wipe_if_used(loop->wire, sizeof(loop->wire));

    if (wipe_if_used(loop->plain, sizeof(loop->plain)) || has_read)
        wipe_stack();
}

static void on_timer(uv_timer_t *handle);

static void tick_every(struct loop *loop, uint64_t ms)
{
    uv_timer_start(&loop->timer, on_timer, ms, ms);
}

void loop_rouse(struct loop *loop)
{
    if (loop->idle_ticks == TICKS_TO_DOZE && !loop->stopping)
        tick_every(loop, LOOP_TICK_MS);
    loop->idle_ticks = 0;
}

static void doze_if_idle(struct loop *loop)
{
    if (loop->conn_count > 0)
        loop_rouse(loop);
    else if (loop->idle_ticks < TICKS_TO_DOZE && ++loop->idle_ticks == TICKS_TO_DOZE)
        tick_every(loop, DOZING_TICK_MS);
}

static void on_timer(uv_timer_t *handle)
{
    struct loop *loop = handle->loop->data;

    loop_update_time(loop);
    if (loop->now_ms - loop->last_tick_ms > SLEEP_GAP_MS)
        loop->woke_at_ms = loop->now_ms;
    loop->last_tick_ms = loop->now_ms;
    wipe_what_was_read(loop);
    give_back_memory(loop);
    doze_if_idle(loop);
    tick_all(loop);
}

bool loop_init(struct loop *loop, struct err *err)
{
    int status = uv_loop_init(&loop->uv);

    if (status == 0 && (status = uv_async_init(&loop->uv, &loop->doorbell, on_doorbell)) != 0)
        uv_loop_close(&loop->uv);
    if (status != 0)
        return fail(err, &ERR_INTERNAL, "cannot start an event loop: %s", uv_strerror(status));

    loop->uv.data = loop;
    list_init(&loop->tasks);
    list_init(&loop->tickers);
    list_init(&loop->buffered);
    list_init(&loop->mail);
    pthread_mutex_init(&loop->mail_lock, NULL);
    loop_update_time(loop);
    loop->last_tick_ms = loop->now_ms;

    /* None of these can fail. */
    uv_prepare_init(&loop->uv, &loop->before_poll);
    uv_prepare_start(&loop->before_poll, on_before_poll);
    uv_check_init(&loop->uv, &loop->after_poll);
    uv_check_start(&loop->after_poll, on_after_poll);
    uv_idle_init(&loop->uv, &loop->keep_turning);
    uv_timer_init(&loop->uv, &loop->timer);
    tick_every(loop, LOOP_TICK_MS);
    return true;
}

void loop_drain(struct loop *loop)
{
    loop->draining = true;
    tick_all(loop);
}

void loop_stop(struct loop *loop)
{
    loop->stopping = true;
    uv_stop(&loop->uv);
}

void loop_run(struct loop *loop)
{
    uv_run(&loop->uv, UV_RUN_DEFAULT);

    while (!list_is_empty(&loop->tasks) || !list_is_empty(&loop->tickers)) {
        run_round(loop);
        tick_all(loop);
    }
    /* Taken so that the last poster has finished ringing. */
    pthread_mutex_lock(&loop->mail_lock);
    uv_close((uv_handle_t *)&loop->doorbell, NULL);
    pthread_mutex_unlock(&loop->mail_lock);
    uv_close((uv_handle_t *)&loop->before_poll, NULL);
    uv_close((uv_handle_t *)&loop->after_poll, NULL);
    uv_close((uv_handle_t *)&loop->keep_turning, NULL);
    uv_close((uv_handle_t *)&loop->timer, NULL);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
    pthread_mutex_destroy(&loop->mail_lock);
}
