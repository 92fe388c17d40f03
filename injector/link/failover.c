#include "injector/link/failover.h"

#include "common/clock.h"

#define MAX_HOLD_MS SECOND_MS
#define MIN_PATIENCE_MS 250
#define MAX_PATIENCE_MS (2 * SECOND_MS)
#define FIRST_PAUSE_MS 100

/* Doubles each time that all have failed. */
static int64_t backed_off(const struct failover *failover, int64_t first_ms, int64_t last_ms)
{
    return int64_min(first_ms << int64_min(failover->failures / failover->count, 16), last_ms);
}

bool failover_may_wait(const struct failover *failover)
{
    return failover->lease_ms > 0 && failover->failures == 0;
}

int64_t failover_timeout_ms(const struct failover *failover)
{
    int64_t fifth_ms = failover->lease_ms / 5;
    int64_t patience_ms = fifth_ms ? int64_min(fifth_ms, MAX_PATIENCE_MS) : MAX_PATIENCE_MS;

    if (patience_ms < MIN_PATIENCE_MS)
        patience_ms = MIN_PATIENCE_MS;
    if (failover_may_wait(failover))
        return int64_min(fifth_ms, MAX_HOLD_MS) + patience_ms;
    /* If all of them are slow, haste would never get a lease. */
    return backed_off(failover, patience_ms, 2 * MAX_PATIENCE_MS);
}

int64_t failover_note_failure(struct failover *failover)
{
    int64_t pause_ms = backed_off(failover, FIRST_PAUSE_MS, SECOND_MS / 2);

    failover->index = (failover->index + 1) % failover->count;
    return ++failover->failures % failover->count == 0 ? pause_ms : 0;
}
