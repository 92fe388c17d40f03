#include "injector/link/calls.h"

#include <stdlib.h>

#include "injector/errors.h"
#include "injector/limits/turns.h"
#include "injector/thread.h"

#define LANE_MAX_THREADS 2

/* Two where one slow answer should not hold up the next. */
static const size_t THREAD_COUNTS[LANE_COUNT] = {
    [LANE_GRANTS] = 2, [LANE_BUDGETS] = 2,  [LANE_APPROVALS] = 2,
    [LANE_AGENTS] = 1, [LANE_CANARIES] = 1, [LANE_MINTS] = 1,
};

struct job {
    struct link_call call;
    const char *route;
    json_t *request;
    struct loop *loop;
    struct task done;
    /* Only the loop's thread touches these. */
    struct task *answered; /* NULL once the caller has let go */
    bool is_answered;
};

struct caller {
    struct lane *lane;
    struct link_client *client;
    pthread_t thread;
    bool running;
};

struct lane {
    struct caller callers[LANE_MAX_THREADS];
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct turns queue; /* through each job's task, which is otherwise idle */
    bool stopping;
};

struct link_lanes {
    struct lane items[LANE_COUNT];
};

/* NULL once it is stopping and the queue is empty. */
static struct job *take_next(struct lane *lane)
{
    struct list *next = NULL;

    pthread_mutex_lock(&lane->lock);
    while (!(next = turns_take(&lane->queue)) && !lane->stopping)
        pthread_cond_wait(&lane->changed, &lane->lock);
    pthread_mutex_unlock(&lane->lock);
    return next ? CONTAINER_OF(next, struct job, done.link) : NULL;
}

static void *run(void *argument)
{
    struct caller *caller = argument;

    for (struct job *job = NULL; (job = take_next(caller->lane));) {
        job->call.ok = link_post(caller->client, job->route, job->request, LINK_CALL_TIMEOUT_MS,
                                 &job->call.answer, &job->call.err);
        loop_post(job->loop, &job->done);
    }
    return NULL;
}

static void job_free(struct job *job)
{
    json_decref(job->call.answer);
    free(job);
}

static void on_done(struct task *task)
{
    struct job *job = CONTAINER_OF(task, struct job, done);

    job->is_answered = true;
    if (job->answered)
        loop_defer(job->loop, job->answered);
    else
        job_free(job);
}

static bool enqueue(struct lane *lane, const void *party, struct job *job, bool *is_stopping)
{
    pthread_mutex_lock(&lane->lock);
    *is_stopping = lane->stopping;
    bool added = !lane->stopping && turns_add(&lane->queue, party, &job->done.link);
    if (added)
        pthread_cond_signal(&lane->changed);
    pthread_mutex_unlock(&lane->lock);
    return added;
}

struct link_call *link_call_start_for(const void *party, struct link_lanes *lanes,
                                      enum link_lane lane, const char *route, json_t *request,
                                      struct loop *loop, struct task *answered)
{
    bool is_stopping = false;
    struct job *job = request ? malloc(sizeof(*job)) : NULL;

    if (!job) {
        json_decref(request);
        return NULL;
    }
    *job = (struct job){ .route = route, .request = request, .loop = loop, .answered = answered };
    task_init(&job->done, on_done);
    if (enqueue(&lanes->items[lane], party, job, &is_stopping))
        return &job->call;
    json_release(&job->request);
    if (!is_stopping) {
        free(job);
        return NULL;
    }
    err_set(&job->call.err, &ERR_BROKER_UNAVAILABLE, "the injector is stopping");
    loop_defer(loop, &job->done);
    return &job->call;
}

struct link_call *link_call_start(struct link_lanes *lanes, enum link_lane lane, const char *route,
                                  json_t *request, struct loop *loop, struct task *answered)
{
    return link_call_start_for(NULL, lanes, lane, route, request, loop, answered);
}

bool link_call_is_answered(const struct link_call *call)
{
    return ((const struct job *)call)->is_answered;
}

void link_call_release(struct link_call **call)
{
    struct job *job = (struct job *)*call;

    *call = NULL;
    if (job && job->is_answered)
        job_free(job);
    else if (job)
        job->answered = NULL;
}

static bool start_callers(struct lane *lane, size_t count, const struct link_target *target,
                          struct err *err)
{
    for (struct caller *caller = lane->callers; caller < lane->callers + count; caller++) {
        caller->lane = lane;
        caller->running = link_client_open(target, &caller->client, err) &&
                          thread_start(&caller->thread, run, caller, err);
        if (!caller->running)
            return false;
    }
    return true;
}

bool link_lanes_start(const struct link_target *target, struct link_lanes **out, struct err *err)
{
    struct link_lanes *lanes = *out = calloc(1, sizeof(*lanes));

    if (!lanes)
        return fail_memory(err);
    for (struct lane *lane = lanes->items; lane < lanes->items + LANE_COUNT; lane++) {
        pthread_mutex_init(&lane->lock, NULL);
        pthread_cond_init(&lane->changed, NULL);
        turns_init(&lane->queue);
    }
    for (size_t i = 0; i < LANE_COUNT; i++) {
        if (!start_callers(&lanes->items[i], THREAD_COUNTS[i], target, err)) {
            link_lanes_free(out);
            return false;
        }
    }
    return true;
}

static void stop_lane(struct lane *lane)
{
    pthread_mutex_lock(&lane->lock);
    lane->stopping = true;
    pthread_cond_broadcast(&lane->changed);
    pthread_mutex_unlock(&lane->lock);

    for (size_t i = 0; i < LANE_MAX_THREADS; i++) {
        if (lane->callers[i].running)
            link_client_cancel(lane->callers[i].client);
    }
    for (size_t i = 0; i < LANE_MAX_THREADS; i++) {
        if (lane->callers[i].running)
            pthread_join(lane->callers[i].thread, NULL);
        lane->callers[i].running = false;
    }
}

void link_lanes_stop(struct link_lanes *lanes)
{
    for (size_t i = 0; i < LANE_COUNT; i++)
        stop_lane(&lanes->items[i]);
}

void link_lanes_free(struct link_lanes **lanes)
{
    if (!*lanes)
        return;
    for (struct lane *lane = (*lanes)->items; lane < (*lanes)->items + LANE_COUNT; lane++) {
        stop_lane(lane);
        for (size_t i = 0; i < LANE_MAX_THREADS; i++)
            link_client_close(&lane->callers[i].client);
        turns_free(&lane->queue);
        pthread_cond_destroy(&lane->changed);
        pthread_mutex_destroy(&lane->lock);
    }
    free(*lanes);
    *lanes = NULL;
}
