/* common/metrics.h: counting, and Prometheus's text format. Any thread may count or read, and
 * neither takes a lock. Zeroed, each of these is ready. */
#pragma once
#include <stdatomic.h>

#include "common/buf.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define METRICS_MAX_SIZE (128 * KIB)
#define HISTOGRAM_BUCKETS 18
#define COUNTER_SET_SIZE 64

struct counter {
    _Atomic uint64_t value;
};

static inline void counter_add(struct counter *counter, uint64_t amount)
{
    atomic_fetch_add_explicit(&counter->value, amount, memory_order_relaxed);
}

/* For one that stands for a gauge. */
static inline void counter_subtract(struct counter *counter, uint64_t amount)
{
    atomic_fetch_sub_explicit(&counter->value, amount, memory_order_relaxed);
}

static inline uint64_t counter_get(const struct counter *counter)
{
    return atomic_load_explicit(&counter->value, memory_order_relaxed);
}

/* A counter for each value of one label. Those that find no room are counted as "other". */
struct counter_set {
    _Atomic(const char *) labels[COUNTER_SET_SIZE];
    struct counter counters[COUNTER_SET_SIZE], other;
};

/* label is a constant of the program, such as an error's code: it is kept, and never escaped. */
void counter_set_add(struct counter_set *set, const char *label, uint64_t amount);
void counter_set_merge(struct counter_set *into, const struct counter_set *from);

/* Of durations. */
struct histogram {
    struct counter buckets[HISTOGRAM_BUCKETS], sum_us;
};

void histogram_observe(struct histogram *histogram, int64_t duration_us);
void histogram_merge(struct histogram *into, const struct histogram *from);

/* Each of the rest appends to out. labels is as in `a="b",c="d"`, or empty. */

struct metric {
    const char *name, *type, *help;
};

#define COUNTER(name, help) (&(const struct metric){ name, "counter", help })
#define GAUGE(name, help) (&(const struct metric){ name, "gauge", help })
#define HISTOGRAM(name, help) (&(const struct metric){ name, "histogram", help })

/* Once, before a metric's samples. */
void metric_describe(const struct metric *metric, struct buf *out);
void metric_sample(const struct metric *metric, const char *labels, uint64_t value,
                   struct buf *out);
void metric_sample_set(const struct metric *metric, const char *labels, const char *label_name,
                       const struct counter_set *set, struct buf *out);
void metric_sample_histogram(const struct metric *metric, const char *labels,
                             const struct histogram *histogram, struct buf *out);

/* A whole metric with no labels. */
void metric_write(const struct metric *metric, uint64_t value, struct buf *out);
void metric_write_histogram(const struct metric *metric, const struct histogram *histogram,
                            struct buf *out);
