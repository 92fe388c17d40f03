/* store/gate.h: while a database is slow to fail, one caller waits on it and the rest fail at once.
 * Otherwise each would wait its turn and then its own timeout, and the broker's threads run out. */
#pragma once
#include <pthread.h>

#include "common/err.h"

struct gate {
    pthread_mutex_t lock;
    bool is_shut, has_scout;
    int64_t retry_at_ms;
    struct err cause;
};

#define GATE_OPEN                                                                                  \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER                                                          \
    }

/* Fails with the latest cause while the gate is shut, but for one scout at a time. */
MUST_USE bool gate_enter(struct gate *gate, bool *is_scout, struct err *err);
/* Lets the next scout go. */
void gate_leave(struct gate *gate, bool is_scout);

/* For one who entered, and has since waited behind others. */
MUST_USE bool gate_still_open(struct gate *gate, bool is_scout, struct err *err);

/* Notes how work that began at started_ms, on the steady clock, has ended. failure may be NULL. */
void gate_note(struct gate *gate, int64_t started_ms, const struct err *failure);
