#include "broker/condvar.h"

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

    if (left_ms <= 0)
        return false;
    /* Short waits, since CLOCK_MONOTONIC stands still while the machine sleeps. */
    struct timespec until = clock_monotonic_after(int64_min(left_ms, SECOND_MS));
    pthread_cond_clockwait(&condvar->changed, &condvar->mutex, CLOCK_MONOTONIC, &until);
    return true;
}
