#include "broker/condvar.h"

#include <time.h>

#include "common/clock.h"

void condvar_lock(struct condvar *condvar)
{
    pthread_mutex_lock(&condvar->mutex);
}

void condvar_unlock(struct condvar *condvar)
{
    pthread_mutex_unlock(&condvar->mutex);
}

void condvar_wake_all(struct condvar *condvar)
{
    pthread_cond_broadcast(&condvar->changed);
}

bool condvar_wait(struct condvar *condvar, int64_t deadline_ms)
{
    int64_t left_ms = deadline_ms - clock_steady_ms();
    struct timespec until;

    if (left_ms <= 0)
        return false;
    /* Short waits, since CLOCK_MONOTONIC stands still while the machine sleeps. */
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t ns = until.tv_nsec + (left_ms < SECOND_MS ? left_ms : SECOND_MS) * 1000000;
    until.tv_sec += ns / 1000000000;
    until.tv_nsec = ns % 1000000000;
    pthread_cond_clockwait(&condvar->changed, &condvar->mutex, CLOCK_MONOTONIC, &until);
    return true;
}
