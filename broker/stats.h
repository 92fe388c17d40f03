/* broker/stats.h: what this process has done, for /metrics. Any thread. */
#pragma once
#include "common/err.h"
#include "common/metrics.h"

struct broker_stats {
    struct counter tokens_issued;
    struct counter_set tokens_refused; /* by error code */
    struct counter mints;
    struct counter_set mint_failures;  /* likewise */
    struct histogram revocation_waits; /* for the injectors to confirm a change */
    struct counter injector_restarts;
};

extern struct broker_stats broker_stats;

/* Of a request for a token. refusal is NULL if it was issued. */
void stats_count_issuance(const struct err *refusal);
