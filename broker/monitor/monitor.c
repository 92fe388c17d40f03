#include "broker/monitor/monitor.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "broker/monitor/probe.h"
#include "broker/stats.h"
#include "common/clock.h"
#include "common/monitoring.h"
#include "common/x509.h"
#include "store/stats.h"

#define INJECTOR_WAIT_MS 2000

struct monitor {
    struct broker *broker;
    int64_t started_at_ms, api_cert_expires_at_ms, link_cert_expires_at_ms;
    struct probe check, survey;
    int injector_fd;
    pthread_mutex_t injector_lock; /* one question at a time */
};

/* Anyone may read it, so it quotes nothing of the store's. */
const char *monitor_problem(const struct broker *broker, const struct lease_status *lease)
{
    if (broker->draining)
        return BROKER_STOPPING;
    if (store_is_full(broker->store))
        return "the store's disk is full, so changes and requests may be refused; free some space";
    return lease->problem[0] ? lease->problem : NULL;
}

static const char *find_problem(const struct monitor *monitor, bool store_answers,
                                const struct lease_status *lease)
{
    if (!store_answers && !monitor->broker->draining)
        return "the store does not answer";
    return monitor_problem(monitor->broker, lease);
}

static unsigned write_readiness(struct monitor *monitor, struct buf *out)
{
    bool store_answers = probe_ask(&monitor->check).ok;
    struct lease_status lease;

    lease_status(monitor->broker->lease, &lease);
    return monitor_write_verdict(find_problem(monitor, store_answers, &lease), out);
}

static bool ask_injector(int fd, struct buf *out)
{
    struct pollfd answered = { .fd = fd, .events = POLLIN };
    uint8_t *room = buf_reserve(out, METRICS_MAX_SIZE);

    if (!room)
        return false;
    while (recv(fd, room, 1, MSG_DONTWAIT) > 0)
        continue; /* an answer that came too late */
    if (send(fd, "?", 1, MSG_DONTWAIT) != 1 || poll(&answered, 1, INJECTOR_WAIT_MS) != 1)
        return false;

    ssize_t len = recv(fd, room, METRICS_MAX_SIZE, MSG_DONTWAIT);
    out->len += len > 0 ? (size_t)len : 0;
    return len > 0;
}

static void write_injector(struct monitor *monitor, struct buf *out)
{
    struct timespec deadline;
    bool answers = false;

    if (monitor->injector_fd < 0)
        return;
    /* Not clocklock, which ThreadSanitizer does not know. Whoever holds it waits no longer. */
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += INJECTOR_WAIT_MS / SECOND_MS;
    if (pthread_mutex_timedlock(&monitor->injector_lock, &deadline) == 0) {
        answers = ask_injector(monitor->injector_fd, out);
        pthread_mutex_unlock(&monitor->injector_lock);
    }
    metric_write(GAUGE("locum_broker_injector_up", "Whether its own injector gave its metrics."),
                 answers, out);
    metric_write(COUNTER("locum_broker_injector_restarts_total", "Ends of its own injector."),
                 counter_get(&broker_stats.injector_restarts), out);
}

static void write_by_error(const struct metric *metric, const struct counter_set *set,
                           struct buf *out)
{
    metric_describe(metric, out);
    metric_sample_set(metric, "", "error", set, out);
}

static void write_work(struct buf *out)
{
    metric_write(COUNTER("locum_broker_tokens_issued_total", "Tokens issued."),
                 counter_get(&broker_stats.tokens_issued), out);
    write_by_error(COUNTER("locum_broker_tokens_refused_total", "Requests for tokens refused."),
                   &broker_stats.tokens_refused, out);
    metric_write(COUNTER("locum_broker_mints_total", "Values got from an issuer or a source."),
                 counter_get(&broker_stats.mints), out);
    write_by_error(COUNTER("locum_broker_mint_failures_total", "Failures to get such a value."),
                   &broker_stats.mint_failures, out);
    metric_write_histogram(HISTOGRAM("locum_broker_revocation_wait_seconds",
                                     "Waits for the injectors to confirm a change."),
                           &broker_stats.revocation_waits, out);
}

static void write_store(const struct probe_result *survey, struct buf *out)
{
    const struct metric *durations = HISTOGRAM("locum_broker_store_transaction_duration_seconds",
                                               "From asking for a transaction to its end.");

    metric_write(GAUGE("locum_broker_store_up", "Whether the store answered for this scrape."),
                 survey->ok, out);
    metric_write(COUNTER("locum_broker_store_errors_total", "Failures of the database."),
                 counter_get(&store_stats.errors), out);
    metric_describe(durations, out);
    metric_sample_histogram(durations, "mode=\"read\"", &store_stats.reads, out);
    metric_sample_histogram(durations, "mode=\"write\"", &store_stats.writes, out);
    if (survey->ok)
        metric_write(GAUGE("locum_broker_approvals_pending", "Approvals that wait for a person."),
                     survey->approvals_pending, out);
}

static void write_metrics(struct monitor *monitor, struct buf *out)
{
    const struct metric *expiry = GAUGE("locum_broker_certificate_expiry_timestamp_seconds",
                                        "When a certificate expires, since 1970.");
    const struct probe_result survey = probe_ask(&monitor->survey);
    struct lease_status lease;

    lease_status(monitor->broker->lease, &lease);
    monitor_write_process("locum-broker", monitor->started_at_ms,
                          !find_problem(monitor, survey.ok, &lease), out);
    write_work(out);
    metric_write(GAUGE("locum_broker_injectors", "Injectors on the store's roll."), lease.injectors,
                 out);
    metric_write(GAUGE("locum_broker_injectors_behind", "Those yet to confirm the last change."),
                 lease.behind, out);
    write_store(&survey, out);
    metric_describe(expiry, out);
    monitor_write_expiry(expiry, "root", survey.root_expires_at_ms, out);
    monitor_write_expiry(expiry, "api", monitor->api_cert_expires_at_ms, out);
    monitor_write_expiry(expiry, "link", monitor->link_cert_expires_at_ms, out);
    write_injector(monitor, out);
}

bool monitor_is_check(const struct http_request *request)
{
    enum monitor_page page = monitor_page_at(request->path);

    return page == MONITOR_HEALTH || page == MONITOR_READINESS;
}

bool monitor_handle(void *context, const struct http_request *request,
                    struct http_response *response, struct err *err)
{
    enum monitor_page page = monitor_page_at(request->path);

    if (page == MONITOR_NO_PAGE)
        return fail(err, &ERR_NOT_FOUND, MONITOR_NO_SUCH_PAGE);
    if (!monitor_takes_method(slice_of(request->method))) {
        buf_add(&response->allow, S(MONITOR_METHODS));
        return fail(err, &ERR_METHOD, "this path takes only " MONITOR_METHODS);
    }
    response->content_type = page == MONITOR_METRICS ? METRICS_CONTENT_TYPE : MONITOR_TEXT_TYPE;
    if (page == MONITOR_METRICS)
        write_metrics(context, &response->body);
    else if (page == MONITOR_READINESS)
        response->status = write_readiness(context, &response->body);
    else
        response->status = monitor_write_verdict(NULL, &response->body);
    return true;
}

bool monitor_make(const struct monitor_setup *setup, struct monitor **out, struct err *err)
{
    struct monitor *monitor = *out = malloc(sizeof(*monitor));

    if (!monitor)
        return fail_memory(err);
    *monitor = (struct monitor){ .broker = setup->broker,
                                 .started_at_ms = clock_wall_ms(),
                                 .api_cert_expires_at_ms = cert_pem_expiry(setup->api_cert),
                                 .link_cert_expires_at_ms = cert_pem_expiry(setup->link_cert),
                                 .injector_fd = setup->injector_fd };
    pthread_mutex_init(&monitor->injector_lock, NULL);
    probe_init(&monitor->check, setup->broker->store, false);
    probe_init(&monitor->survey, setup->broker->store, true);
    return true;
}

void monitor_free(struct monitor **monitor)
{
    if (!*monitor)
        return;
    probe_free(&(*monitor)->check);
    probe_free(&(*monitor)->survey);
    pthread_mutex_destroy(&(*monitor)->injector_lock);
    free(*monitor);
    *monitor = NULL;
}
