#include "injector/pipeline/traffic.h"

#define ALLOWED "decision=\"allow\""
#define DENIED "decision=\"deny\""

static const char NO_ERROR[] = "none";

void traffic_count(struct traffic *traffic, const struct record_result *result, const char *failure)
{
    struct decided *decided = result->allowed ? &traffic->allowed : &traffic->denied;

    counter_set_add(&decided->requests, failure ? failure : NO_ERROR, 1);
    histogram_observe(&decided->durations, (int64_t)result->duration_us);
    counter_add(&traffic->bytes_up, result->bytes_up);
    counter_add(&traffic->bytes_down, result->bytes_down);
    counter_add(&traffic->masks, result->masks);
}

static void merge_decided(struct decided *into, const struct decided *from)
{
    counter_set_merge(&into->requests, &from->requests);
    histogram_merge(&into->durations, &from->durations);
}

void traffic_merge(struct traffic *into, const struct traffic *from)
{
    merge_decided(&into->allowed, &from->allowed);
    merge_decided(&into->denied, &from->denied);
    counter_add(&into->open, counter_get(&from->open));
    counter_add(&into->bytes_up, counter_get(&from->bytes_up));
    counter_add(&into->bytes_down, counter_get(&from->bytes_down));
    counter_add(&into->masks, counter_get(&from->masks));
    counter_add(&into->unrecorded, counter_get(&from->unrecorded));
}

void traffic_write_metrics(struct traffic *traffic, struct buf *out)
{
    const struct metric *requests =
        COUNTER("locum_injector_requests_total", "Requests that have ended.");
    const struct metric *durations = HISTOGRAM("locum_injector_request_duration_seconds",
                                               "From a request's head to its response's end.");

    counter_set_add(&traffic->allowed.requests, NO_ERROR, 0); /* there from the start */
    metric_describe(requests, out);
    metric_sample_set(requests, ALLOWED, "error", &traffic->allowed.requests, out);
    metric_sample_set(requests, DENIED, "error", &traffic->denied.requests, out);
    metric_describe(durations, out);
    metric_sample_histogram(durations, ALLOWED, &traffic->allowed.durations, out);
    metric_sample_histogram(durations, DENIED, &traffic->denied.durations, out);
    metric_write(GAUGE("locum_injector_open_requests", "Requests, streams and tunnels under way."),
                 counter_get(&traffic->open), out);
    metric_write(COUNTER("locum_injector_request_bytes_total", "Body bytes sent upstream."),
                 counter_get(&traffic->bytes_up), out);
    metric_write(COUNTER("locum_injector_response_bytes_total", "Body bytes sent to agents."),
                 counter_get(&traffic->bytes_down), out);
    metric_write(COUNTER("locum_injector_echoes_masked_total", "Secrets masked in responses."),
                 counter_get(&traffic->masks), out);
    metric_write(
        COUNTER("locum_injector_unrecorded_refusals_total", "Refusals past the audit's limits."),
        counter_get(&traffic->unrecorded), out);
}
