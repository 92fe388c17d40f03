/* The real pipeline on a real loop and spool, with stand-ins for the network, the clock, the log
 * and chance. A stand-in has the name of the function that it replaces, and is linked first. */
#pragma once
#include "injector/pipeline/pipeline.h"
#include "tests/fuzz/pipeline/peer.h"

#define WORLD_MAX_PEERS 8 /* of each kind */

struct peers {
    struct peer *items[WORLD_MAX_PEERS];
    size_t count;
    struct peer *current; /* the newest, or the upstream that last got a request; or NULL */
};

struct world {
    struct loop loop;
    struct pipeline pipeline;
    struct peers agents, upstreams;
    struct slice upstream_protocol; /* what upstreams pick by ALPN */
    int64_t now_ms;
    uint64_t chance;
    size_t turn_count;
};

extern struct world world;

void world_begin(struct slice input);
/* Stops the injector, and checks its promises. */
void world_end(void);

/* Turns the loop and the peers until nothing moves. */
void world_settle(void);
void world_tick(void);

void world_connect_agent(void);
void world_start_agent_tls(struct peer *agent, bool offers_h2);
