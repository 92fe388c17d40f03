/* injector/link/calls.h: calls to the broker from a thread that must not wait. */
#pragma once
#include "injector/link/client.h"
#include "injector/net/loop.h"

#define LINK_CALL_TIMEOUT_MS 5000

/* Each lane has its own queue and threads, so a flood of one kind delays no other. A call takes up
 * a thread until it is answered: the broker must not keep it waiting for news. */
enum link_lane {
    LANE_GRANTS, /* and the ends of runs */
    LANE_BUDGETS,
    LANE_APPROVALS,
    LANE_AGENTS,
    LANE_CANARIES,
    LANE_MINTS,
    LANE_COUNT,
};

/* The threads. One for the process. */
struct link_lanes;

/* Read nothing in it before its task runs. */
struct link_call {
    bool ok;        /* the broker answered 200 */
    json_t *answer; /* if not ok, its problem document, or NULL if none came */
    struct err err; /* if not ok; always ERR_BROKER_UNAVAILABLE, unless memory ran out */
};

/* Caller owns *out. */
MUST_USE bool link_lanes_start(const struct link_target *target, struct link_lanes **out,
                               struct err *err);

/* Fails all calls that are waiting, and from now on each new one. */
void link_lanes_stop(struct link_lanes *lanes);

/* Stops them first, if need be. */
void link_lanes_free(struct link_lanes **lanes);

/* Posts request to /link/v1/ROUTE, and defers `answered` on loop once there is a result. route is a
 * literal. Takes request, which may be NULL for want of memory; another thread will free it, so it
 * must share no value with what the caller keeps. In a lane, parties take turns.
 *
 * The caller owns the call. NULL without memory or if party has too many waiting, and then
 * `answered` does not run. */
MUST_USE struct link_call *link_call_start_for(const void *party, struct link_lanes *lanes,
                                               enum link_lane lane, const char *route,
                                               json_t *request, struct loop *loop,
                                               struct task *answered);

/* The same, in the injector's own turn. */
MUST_USE struct link_call *link_call_start(struct link_lanes *lanes, enum link_lane lane,
                                           const char *route, json_t *request, struct loop *loop,
                                           struct task *answered);

/* Whether its result may be read. */
bool link_call_is_answered(const struct link_call *call);

/* On the loop's thread, at any time; safe to repeat. A call that is not yet answered is still
 * made, but defers nothing. One that is has deferred its task, which is the caller's to cancel. */
void link_call_release(struct link_call **call);
