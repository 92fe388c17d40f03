#include "store/gate.h"

#include "common/clock.h"
#include "store/store.h"

/* A quicker failure costs little, so everyone may try, and nobody fails after it is over. */
#define SLOW_MS (2 * SECOND_MS)
#define PAUSE_MS 500

bool gate_enter(struct gate *gate, bool *is_scout, struct err *err)
{
    pthread_mutex_lock(&gate->lock);
    *is_scout = gate->is_shut && !gate->has_scout && clock_steady_ms() >= gate->retry_at_ms;
    gate->has_scout |= *is_scout;
    pthread_mutex_unlock(&gate->lock);
    return gate_still_open(gate, *is_scout, err);
}

void gate_leave(struct gate *gate, bool is_scout)
{
    pthread_mutex_lock(&gate->lock);
    gate->has_scout &= !is_scout;
    pthread_mutex_unlock(&gate->lock);
}

bool gate_still_open(struct gate *gate, bool is_scout, struct err *err)
{
    pthread_mutex_lock(&gate->lock);
    bool may_pass = is_scout || !gate->is_shut;
    if (!may_pass)
        *err = gate->cause;
    pthread_mutex_unlock(&gate->lock);
    return may_pass;
}

void gate_note(struct gate *gate, int64_t started_ms, const struct err *failure)
{
    int64_t now_ms = clock_steady_ms();

    pthread_mutex_lock(&gate->lock);
    gate->is_shut =
        failure && failure->kind == &ERR_STORE_UNAVAILABLE && now_ms - started_ms >= SLOW_MS;
    if (gate->is_shut) {
        gate->cause = *failure;
        gate->retry_at_ms = now_ms + PAUSE_MS;
    }
    pthread_mutex_unlock(&gate->lock);
}
