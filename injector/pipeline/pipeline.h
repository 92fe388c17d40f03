/* injector/pipeline/pipeline.h: what the requests on one thread share. */
#pragma once
#include "injector/canary/alarms.h"
#include "injector/link/grants.h"
#include "injector/link/renewals.h"
#include "injector/link/spender.h"
#include "injector/net/lookups.h"
#include "injector/net/pool.h"
#include "injector/net/tls.h"
#include "injector/pipeline/sandbox.h"
#include "injector/pipeline/traffic.h"
#include "injector/settings.h"

/* One of each for the process. */
struct services {
    struct settings settings;
    struct tls tls;
    struct authority *authority;
    struct spool *spool;
    struct shipper *shipper;
    struct link_lanes *lanes;
    struct lease *lease;
    struct broker_ports *broker_ports; /* NULL in a broker's own injector */
    bool takes_others_runs;            /* the run socket's folder decides who may connect */
};

struct pipeline {
    struct loop *loop;
    const struct services *services;
    const struct catalog *catalog;
    const struct canaries *canaries; /* NULL if there are none */
    struct alarms alarms;
    struct grants grants;
    struct renewals renewals;
    struct spender spender;
    struct pool pool;
    struct lookups lookups;
    struct map prefers_h2; /* the pool keys of upstreams that pick HTTP/2 when offered both */
    struct map leaders;    /* by leader key: the exchange whose dial others wait for */
    struct list exchanges;
    struct list agent_calls;
    size_t entrance_count; /* agents' connections that can carry requests */
    struct traffic traffic;
    struct id_source request_ids;
    struct list strangers; /* visitors that have shown no token, oldest first */
    size_t stranger_count, strangers_body_bytes;
    struct allowance strangers_certificates;
    size_t zstd_searches; /* of their bodies, for canaries */
    struct ticker ticker;
    unsigned warnings; /* anyone can cause these, so each tick allows only so many */
    struct unrecorded {
        unsigned count;
        char token_id[ID_SIZE]; /* the latest, or empty */
        struct allowance warnings;
    } unrecorded; /* refusals, since the log last told of them */
};

void pipeline_init(struct pipeline *pipeline, struct loop *loop, const struct services *services);

/* After the loop has ended. */
void pipeline_free(struct pipeline *pipeline);

/* Drops the grants that news touches, and cuts the requests that it ends. */
void pipeline_apply(struct pipeline *pipeline, const struct news *news);

/* Whether stopping now would cut nothing short. */
bool pipeline_is_drained(struct pipeline *pipeline);

/* Cuts every open request. */
void pipeline_cut_all(struct pipeline *pipeline, const struct err *why);

/* Cuts the sandbox's requests, and refuses those to come, without waiting for the broker. */
void pipeline_end_sandbox(struct pipeline *pipeline, struct sandbox *sandbox);

bool pipeline_may_warn(struct pipeline *pipeline);
