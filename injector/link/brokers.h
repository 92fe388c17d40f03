/* injector/link/brokers.h: a remote injector's brokers, and which is in use. Any thread. */
#pragma once
#include <stdatomic.h>

#include "common/buf.h"
#include "common/join.h"
#include "injector/net/broker_ports.h"

/* The broker that last granted a lease. The term rises each time one is won after a failure,
 * since connections from before may lead nowhere. */
struct broker_choice {
    unsigned index, term;
};

struct brokers {
    const struct join *join;
    struct buf roots;           /* PEM; empty for the system's */
    struct broker_ports *ports; /* for the caller to start, since it has a thread */
    atomic_uint choice;
};

/* Borrows join. Call brokers_close whatever the result. */
MUST_USE bool brokers_open(struct brokers *brokers, const struct join *join, struct err *err);
void brokers_close(struct brokers *brokers);

struct broker_choice brokers_chosen(const struct brokers *brokers);

/* For the lease's thread alone. Begins a term. */
void brokers_choose(struct brokers *brokers, unsigned index);

/* Puts the ports that an answer to hello names out of agents' reach. */
MUST_USE bool brokers_note_hello(struct brokers *brokers, const json_t *hello, struct err *err);
