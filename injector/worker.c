#include "injector/worker.h"

#include <stdlib.h>

#include "common/spares.h"
#include "injector/net/listener.h"
#include "injector/pipeline/entrance.h"
#include "injector/pipeline/refusal.h"
#include "injector/run/run.h"
#include "injector/thread.h"

struct worker {
    struct loop loop;
    struct pipeline pipeline;
    struct listener agents, local_agents, runs;
    pthread_t thread;
};

/* A job for the worker's thread, on the stack of the thread that waits for it. */
struct errand {
    struct task task;
    struct worker *worker;
    void (*job)(struct errand *errand);
    const struct news *news;
    const struct worker_sockets *sockets;
    struct err *err;
    bool ok;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool done;
};

static void run_errand(struct task *task)
{
    struct errand *errand = CONTAINER_OF(task, struct errand, task);

    errand->job(errand);
    pthread_mutex_lock(&errand->lock);
    errand->done = true;
    pthread_cond_signal(&errand->changed);
    pthread_mutex_unlock(&errand->lock);
}

static void send_on_errand(struct errand *errand)
{
    pthread_mutex_init(&errand->lock, NULL);
    pthread_cond_init(&errand->changed, NULL);
    task_init(&errand->task, run_errand);
    loop_post(&errand->worker->loop, &errand->task);

    pthread_mutex_lock(&errand->lock);
    while (!errand->done)
        pthread_cond_wait(&errand->changed, &errand->lock);
    pthread_mutex_unlock(&errand->lock);
    pthread_cond_destroy(&errand->changed);
    pthread_mutex_destroy(&errand->lock);
}

static void apply(struct errand *errand)
{
    pipeline_apply(&errand->worker->pipeline, errand->news);
}

void worker_apply(struct worker *worker, const struct news *news)
{
    send_on_errand(&(struct errand){ .worker = worker, .job = apply, .news = news });
}

static void on_agent(struct listener *listener, int fd)
{
    struct worker *worker = CONTAINER_OF(listener, struct worker, agents);
    struct visitor *visitor = visitor_accept(&worker->pipeline, NULL, fd);

    if (visitor)
        entrance_open_port(visitor);
}

static void on_local_agent(struct listener *listener, int fd)
{
    struct worker *worker = CONTAINER_OF(listener, struct worker, local_agents);
    struct visitor *visitor = visitor_accept(&worker->pipeline, NULL, fd);

    if (visitor)
        entrance_open(visitor);
}

static void on_run(struct listener *listener, int fd)
{
    run_open(&CONTAINER_OF(listener, struct worker, runs)->pipeline, fd);
}

static bool listen_if_given(struct errand *errand, struct listener *listener, int fd,
                            void (*on_accepted)(struct listener *listener, int fd))
{
    struct worker *worker = errand->worker;

    return fd < 0 || listener_start(listener, &worker->loop, &worker->pipeline.pool, fd,
                                    on_accepted, errand->err);
}

static void listen_on(struct errand *errand)
{
    struct worker *worker = errand->worker;
    const struct worker_sockets *sockets = errand->sockets;

    errand->ok =
        listen_if_given(errand, &worker->agents, sockets->proxy, on_agent) &&
        listen_if_given(errand, &worker->local_agents, sockets->local_proxy, on_local_agent) &&
        listen_if_given(errand, &worker->runs, sockets->runs, on_run);
}

bool worker_listen(struct worker *worker, const struct worker_sockets *sockets, struct err *err)
{
    struct errand errand = { .worker = worker, .job = listen_on, .sockets = sockets, .err = err };

    send_on_errand(&errand);
    return errand.ok;
}

static void stop_listening(struct worker *worker)
{
    listener_stop(&worker->agents);
    listener_stop(&worker->local_agents);
    listener_stop(&worker->runs);
}

static void drain(struct errand *errand)
{
    stop_listening(errand->worker);
    loop_drain(&errand->worker->loop);
}

void worker_drain(struct worker *worker)
{
    send_on_errand(&(struct errand){ .worker = worker, .job = drain });
}

static void check_drained(struct errand *errand)
{
    errand->ok = pipeline_is_drained(&errand->worker->pipeline);
}

bool worker_is_drained(struct worker *worker)
{
    struct errand errand = { .worker = worker, .job = check_drained };

    send_on_errand(&errand);
    return errand.ok;
}

const struct traffic *worker_traffic(const struct worker *worker)
{
    return &worker->pipeline.traffic;
}

static void stop(struct errand *errand)
{
    struct err why;

    describe_no_broker(&why);
    stop_listening(errand->worker);
    loop_stop(&errand->worker->loop);
    pipeline_cut_all(&errand->worker->pipeline, &why);
}

void worker_stop(struct worker *worker)
{
    send_on_errand(&(struct errand){ .worker = worker, .job = stop });
}

static void *run(void *worker)
{
    spares_start();
    loop_run(&((struct worker *)worker)->loop);
    pipeline_free(&((struct worker *)worker)->pipeline);
    spares_stop();
    return NULL;
}

bool worker_start(const struct services *services, struct worker **out, struct err *err)
{
    struct worker *worker = calloc(1, sizeof(*worker));

    *out = NULL;
    if (!worker)
        return fail_memory(err);
    if (!loop_init(&worker->loop, err)) {
        free(worker);
        return false;
    }
    pipeline_init(&worker->pipeline, &worker->loop, services);
    if (!thread_start(&worker->thread, run, worker, err)) {
        loop_stop(&worker->loop);
        run(worker);
        free(worker);
        return false;
    }
    *out = worker;
    return true;
}

void worker_free(struct worker **worker)
{
    if (*worker)
        pthread_join((*worker)->thread, NULL);
    free(*worker);
    *worker = NULL;
}
