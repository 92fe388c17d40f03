#include "broker/mint/crew.h"

#include <errno.h>
#include <stdlib.h>

#include "broker/document.h"
#include "common/clock.h"

/* Past these, a request asks again later. */
#define MAX_THREADS 256
#define MAX_THREADS_PER_SECRET 8
#define STOP_GRACE_MS (10 * SECOND_MS)

struct job {
    struct crew *crew;
    struct mint_wish wish;
    char secret_id[ID_SIZE];
    int64_t version;
    pthread_t thread;
    struct list link;
};

/* The caller holds the lock, here and in each static function but run_job. */
static bool has_turn(const struct job *job)
{
    const struct list *first = job->crew->jobs.next;

    while (strcmp(CONTAINER_OF(first, struct job, link)->secret_id, job->secret_id) != 0)
        first = first->next;
    return first == &job->link;
}

static void *run_job(void *argument)
{
    struct job *job = argument;
    struct crew *crew = job->crew;

    pthread_mutex_lock(&crew->lock);
    while (!has_turn(job))
        pthread_cond_wait(&crew->job_ended, &crew->lock);
    pthread_mutex_unlock(&crew->lock);

    int64_t counter = 0;
    bool ok = atomic_load(&crew->base->stopping) || flight_run(crew->base, &job->wish, &counter);

    pthread_mutex_lock(&crew->lock);
    if (!ok) {
        memcpy(crew->lost_secret_id, job->secret_id, ID_SIZE);
        crew->lost_at_ms = clock_wall_ms();
    }
    list_remove(&job->link);
    list_append(&crew->ended, &job->link);
    pthread_cond_broadcast(&crew->job_ended);
    pthread_mutex_unlock(&crew->lock);
    if (counter)
        lease_announce(crew->lease, counter);
    return NULL;
}

static void join_ended(struct crew *crew)
{
    LIST_EACH (member, &crew->ended) {
        struct job *job = CONTAINER_OF(member, struct job, link);

        pthread_join(job->thread, NULL);
        mint_wish_free(&job->wish);
        free(job);
    }
    list_init(&crew->ended);
}

static bool has_use_for(const struct crew *crew, const struct job *new)
{
    size_t count = 0, of_secret = 0;

    LIST_EACH (member, &crew->jobs) {
        const struct job *job = CONTAINER_OF(member, struct job, link);

        count++;
        if (strcmp(job->secret_id, new->secret_id) != 0)
            continue;
        if (job->version == new->version && strcmp(job->wish.narrowing, new->wish.narrowing) == 0)
            return false;
        of_secret++;
    }
    return count < MAX_THREADS && of_secret < MAX_THREADS_PER_SECRET;
}

static bool add_job(struct crew *crew, struct mint_wish *wish, struct err *err)
{
    struct job draft = { crew, *wish, .version = document_int(wish->row, "version") };

    join_ended(crew);
    if (!slice_to_string(slice_of(document_string(wish->row, "id")), draft.secret_id, ID_SIZE))
        return fail(err, &ERR_INTERNAL, "the secret's id is too long");
    if (!has_use_for(crew, &draft))
        return true;

    struct job *job = malloc(sizeof(*job));
    if (!job)
        return fail_memory(err);
    *job = draft;
    int code = pthread_create(&job->thread, NULL, run_job, job);
    if (code != 0) {
        free(job);
        errno = code;
        return fail_errno(err, "cannot start a thread to mint");
    }
    list_append(&crew->jobs, &job->link);
    wish->row = wish->scope = NULL;
    return true;
}

bool crew_add(struct crew *crew, struct mint_wish *wish, struct err *err)
{
    pthread_mutex_lock(&crew->lock);
    bool ok = add_job(crew, wish, err);
    pthread_mutex_unlock(&crew->lock);
    return ok;
}

bool crew_has_lost(struct crew *crew, const char *secret_id, int64_t since_ms)
{
    pthread_mutex_lock(&crew->lock);
    bool has_lost = crew->lost_at_ms >= since_ms && strcmp(crew->lost_secret_id, secret_id) == 0;
    pthread_mutex_unlock(&crew->lock);
    return has_lost;
}

void crew_init(struct crew *crew, struct mint_base *base, struct lease *lease)
{
    *crew = (struct crew){
        .base = base,
        .lease = lease,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .job_ended = PTHREAD_COND_INITIALIZER,
    };
    list_init(&crew->jobs);
    list_init(&crew->ended);
}

void crew_stop(struct crew *crew)
{
    const struct timespec until = clock_monotonic_after(STOP_GRACE_MS);

    atomic_store(&crew->base->stopping, true);
    pthread_mutex_lock(&crew->lock);
    while (!list_is_empty(&crew->jobs) &&
           pthread_cond_clockwait(&crew->job_ended, &crew->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    atomic_store(&crew->base->out_of_time, true);
    while (!list_is_empty(&crew->jobs))
        pthread_cond_wait(&crew->job_ended, &crew->lock);
    join_ended(crew);
    pthread_mutex_unlock(&crew->lock);
}
