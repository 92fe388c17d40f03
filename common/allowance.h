/* common/allowance.h: how often something may happen. Any thread, and no lock. */
#pragma once
#include <stdatomic.h>

#include "common/base.h"

/* So many at once, and then one more for each interval that passes. */
struct pace {
    int64_t burst, interval_ms;
};

/* Zeroed, it is full. */
struct allowance {
    _Atomic int64_t full_at_ms;
};

/* now_ms is steady time. A refusal costs nothing. */
MUST_USE bool allowance_take(struct allowance *allowance, struct pace pace, int64_t now_ms);

/* For what has happened already, and may put it in debt: then it gives nothing until that is paid.
 */
void allowance_charge(struct allowance *allowance, struct pace pace, int64_t count, int64_t now_ms);
bool allowance_is_in_debt(const struct allowance *allowance, struct pace pace, int64_t now_ms);
