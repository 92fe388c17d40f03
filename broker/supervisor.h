/* broker/supervisor.h: starting, watching and restarting the injector, on the main thread. */
#pragma once
#include "broker/ports.h"

struct supervisor {
    struct broker *broker;
    char *program;
    const struct ports *ports;
    int link;            /* borrowed: the injector's end of the link's channel */
    int metrics_ends[2]; /* the broker's and the injector's; -1 without metrics */
    int lifeline;        /* the injector's standard input: it exits when this closes */
    pid_t pid;           /* 0 while none runs */
    int64_t started_ms, backoff_ms, restart_at_ms;
    uint64_t asks; /* for a lease, as of the last tick */
    unsigned silent_ticks;
    bool may_drain; /* SIGTERM has come, and no other signal to stop */
};

#define SUPERVISOR_INIT                                                                            \
    ((struct supervisor){ .link = -1, .metrics_ends = { -1, -1 }, .lifeline = -1 })

/* Call before starting threads, which inherit the mask: signals are then taken only here. */
void supervisor_block_signals(void);

/* Returns once the first injector holds a lease. */
MUST_USE bool supervisor_start(struct supervisor *supervisor, struct err *err);

/* Keeps an injector running. Waits a second at most; false means that the broker is to stop. */
MUST_USE bool supervisor_step(struct supervisor *supervisor);

/* The steps of a drain. Deadlines are on the steady clock, and another signal to stop ends all. */

/* Keeps an injector running until the deadline. */
void supervisor_linger(struct supervisor *supervisor, int64_t deadline_ms);

/* Lets the injector finish its requests, and returns when it has exited. */
void supervisor_drain(struct supervisor *supervisor, int64_t deadline_ms);

/* Waits a moment. False if the drain is to end. */
MUST_USE bool supervisor_pause(struct supervisor *supervisor, int64_t deadline_ms);

/* Cuts the injector's requests. Gives it time to deliver its spool, so the link must still be up.
 */
void supervisor_stop(struct supervisor *supervisor);

/* For any thread. The broker then stops without draining. */
void supervisor_request_stop(void);
