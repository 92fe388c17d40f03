/* store/stats.h: how this process's transactions have gone, for /metrics. Any thread. */
#pragma once
#include "common/metrics.h"

struct store_stats {
    struct histogram reads, writes; /* from asking for a transaction to its end */
    struct counter errors;          /* that the database reported, or failures to reach it */
};

extern struct store_stats store_stats;
