/* injector/link/failover.h: which broker a remote injector asks for its lease, and how long it
 * waits. It has no clock and does no I/O.
 *
 * A lease runs from the asking, and a broker holds each answer back for a fifth of it. With a fifth
 * more for each broker's patience, two can be silent and the third still answer in time. */
#pragma once
#include "common/base.h"

struct failover {
    unsigned count, index; /* of the brokers, and of the one to ask */
    unsigned failures;     /* in a row */
    int64_t lease_ms;      /* of the last one granted; 0 if none was */
};

/* Whether the broker may keep its answer until it has news. */
bool failover_may_wait(const struct failover *failover);

int64_t failover_timeout_ms(const struct failover *failover);

/* Moves on to the next broker, and returns how long to pause first. */
int64_t failover_note_failure(struct failover *failover);
