/* broker/rest.h: gives memory back to the system when a spell of work has ended, and now and
 * then during a long one. */
#pragma once
#include "store/store.h"

/* Zeroed, it is ready, and takes start-up for such a spell. */
struct rest {
    int64_t looked_at_ms, trimmed_at_ms, cpu_us;
    bool has_worked;
};

/* Call about once a second. */
void rest_if_due(struct rest *rest, struct store *store);
