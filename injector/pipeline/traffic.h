/* injector/pipeline/traffic.h: counts of one thread's requests, which any thread may read. */
#pragma once
#include "common/metrics.h"
#include "common/record.h"

struct traffic {
    struct counter open;
    struct decided {
        struct counter_set requests; /* by error code */
        struct histogram durations;
    } allowed, denied;
    struct counter bytes_up, bytes_down, masks, unrecorded;
};

/* failure is the error's code, or NULL. */
void traffic_count(struct traffic *traffic, const struct record_result *result,
                   const char *failure);

void traffic_merge(struct traffic *into, const struct traffic *from);
void traffic_write_metrics(struct traffic *traffic, struct buf *out);
