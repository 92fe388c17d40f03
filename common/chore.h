/* common/chore.h: a thread that does one job again and again, until it is stopped. */
#pragma once
#include <pthread.h>

#include "common/err.h"

struct chore_job {
    bool (*run)(void *context, struct err *err);
    void *context;
    int64_t rest_ms; /* between runs; it counts the time that a machine sleeps */
    bool runs_at_once;
    const char *complaint; /* logged with the first failure in a row */
};

/* Zeroed, it is stopped. */
struct chore {
    struct chore_job job;
    int stop[2]; /* a pipe: closing its second end stops the thread */
    pthread_t thread;
    bool running;
};

/* chore must not move until it is stopped. */
MUST_USE bool chore_start(struct chore *chore, const struct chore_job *job, struct err *err);

/* For a long job to ask between its steps. */
bool chore_is_stopping(const struct chore *chore);

/* Waits for a run that is under way. Safe to repeat. */
void chore_stop(struct chore *chore);
