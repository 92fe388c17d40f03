#include "common/metrics.h"

#include <inttypes.h>

#define SECOND_US 1000000

/* From a commit on a fast disk to a model's longest answer. */
static const struct {
    int64_t limit_us;
    const char *text;
} BOUNDS[HISTOGRAM_BUCKETS] = {
    { 500, "0.0005" },    { 1000, "0.001" },     { 2500, "0.0025" }, { 5000, "0.005" },
    { 10000, "0.01" },    { 25000, "0.025" },    { 50000, "0.05" },  { 100000, "0.1" },
    { 250000, "0.25" },   { 500000, "0.5" },     { 1000000, "1" },   { 2500000, "2.5" },
    { 5000000, "5" },     { 10000000, "10" },    { 30000000, "30" }, { 60000000, "60" },
    { 300000000, "300" }, { INT64_MAX, "+Inf" },
};

void counter_set_add(struct counter_set *set, const char *label, uint64_t amount)
{
    for (size_t i = 0; i < COUNTER_SET_SIZE; i++) {
        const char *known = atomic_load(&set->labels[i]);

        if ((!known && atomic_compare_exchange_strong(&set->labels[i], &known, label)) ||
            known == label || strcmp(known, label) == 0) {
            counter_add(&set->counters[i], amount);
            return;
        }
    }
    counter_add(&set->other, amount);
}

void counter_set_merge(struct counter_set *into, const struct counter_set *from)
{
    const char *label;

    for (size_t i = 0; i < COUNTER_SET_SIZE && (label = atomic_load(&from->labels[i])); i++)
        counter_set_add(into, label, counter_get(&from->counters[i]));
    counter_add(&into->other, counter_get(&from->other));
}

void histogram_observe(struct histogram *histogram, int64_t duration_us)
{
    size_t i = 0;

    while (duration_us > BOUNDS[i].limit_us)
        i++;
    counter_add(&histogram->buckets[i], 1);
    counter_add(&histogram->sum_us, duration_us > 0 ? (uint64_t)duration_us : 0);
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        counter_add(&into->buckets[i], counter_get(&from->buckets[i]));
    counter_add(&into->sum_us, counter_get(&from->sum_us));
}

void metric_describe(const struct metric *metric, struct buf *out)
{
    buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
               metric->type);
}

static void start_sample(const struct metric *metric, const char *suffix, const char *labels,
                         struct buf *out)
{
    if (labels[0])
        buf_printf(out, "%s%s{%s} ", metric->name, suffix, labels);
    else
        buf_printf(out, "%s%s ", metric->name, suffix);
}

static void sample_with_label(const struct metric *metric, const char *suffix, const char *labels,
                              const char *name, const char *text, uint64_t value, struct buf *out)
{
    buf_printf(out, "%s%s{%s%s%s=\"%s\"} %" PRIu64 "\n", metric->name, suffix, labels,
               labels[0] ? "," : "", name, text, value);
}

void metric_sample(const struct metric *metric, const char *labels, uint64_t value, struct buf *out)
{
    start_sample(metric, "", labels, out);
    buf_printf(out, "%" PRIu64 "\n", value);
}

void metric_sample_set(const struct metric *metric, const char *labels, const char *label_name,
                       const struct counter_set *set, struct buf *out)
{
    const char *label;

    for (size_t i = 0; i < COUNTER_SET_SIZE && (label = atomic_load(&set->labels[i])); i++)
        sample_with_label(metric, "", labels, label_name, label, counter_get(&set->counters[i]),
                          out);
    if (counter_get(&set->other) > 0)
        sample_with_label(metric, "", labels, label_name, "other", counter_get(&set->other), out);
}

void metric_sample_histogram(const struct metric *metric, const char *labels,
                             const struct histogram *histogram, struct buf *out)
{
    uint64_t count = 0, sum_us = counter_get(&histogram->sum_us);

    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        count += counter_get(&histogram->buckets[i]);
        sample_with_label(metric, "_bucket", labels, "le", BOUNDS[i].text, count, out);
    }
    start_sample(metric, "_sum", labels, out);
    buf_printf(out, "%" PRIu64 ".%06" PRIu64 "\n", sum_us / SECOND_US, sum_us % SECOND_US);
    start_sample(metric, "_count", labels, out);
    buf_printf(out, "%" PRIu64 "\n", count);
}

void metric_write(const struct metric *metric, uint64_t value, struct buf *out)
{
    metric_describe(metric, out);
    metric_sample(metric, "", value, out);
}

void metric_write_histogram(const struct metric *metric, const struct histogram *histogram,
                            struct buf *out)
{
    metric_describe(metric, out);
    metric_sample_histogram(metric, "", histogram, out);
}
