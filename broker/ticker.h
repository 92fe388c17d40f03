/* broker/ticker.h: a thread that does one job again and again, until it is stopped. */
#pragma once
#include <pthread.h>

#include "common/err.h"

struct ticker_job {
    bool (*run)(void *context, struct err *err);
    void *context;
    int64_t rest_ms; /* between runs; it counts the time that a machine sleeps */
    bool runs_at_once;
    const char *complaint; /* logged with the first failure in a row */
};

/* Zeroed, it is stopped. */
struct ticker {
    struct ticker_job job;
    int stop[2]; /* shutting the second end stops the thread */
    pthread_t thread;
    bool running;
};

/* ticker must not move until it is stopped. */
MUST_USE bool ticker_start(struct ticker *ticker, const struct ticker_job *job, struct err *err);

/* For a long job to ask between its steps. */
bool ticker_is_stopping(const struct ticker *ticker);

/* Waits for a run that is under way. Safe to repeat. */
void ticker_stop(struct ticker *ticker);
