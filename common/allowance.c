#include "common/allowance.h"

bool allowance_take(struct allowance *allowance, struct pace pace, int64_t now_ms)
{
    int64_t seen_ms = atomic_load(&allowance->full_at_ms), next_ms = 0;

    do {
        next_ms = int64_max(seen_ms, now_ms) + pace.interval_ms;
        if (next_ms - now_ms > pace.burst * pace.interval_ms)
            return false;
    } while (!atomic_compare_exchange_weak(&allowance->full_at_ms, &seen_ms, next_ms));
    return true;
}

void allowance_charge(struct allowance *allowance, struct pace pace, int64_t count, int64_t now_ms)
{
    int64_t seen_ms = atomic_load(&allowance->full_at_ms), next_ms = 0;

    do {
        next_ms = int64_max(seen_ms, now_ms) + count * pace.interval_ms;
    } while (!atomic_compare_exchange_weak(&allowance->full_at_ms, &seen_ms, next_ms));
}

bool allowance_is_in_debt(const struct allowance *allowance, struct pace pace, int64_t now_ms)
{
    return atomic_load(&allowance->full_at_ms) - now_ms > pace.burst * pace.interval_ms;
}
