#include "injector/monitor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/monitoring.h"
#include "injector/health.h"
#include "injector/http/h1.h"
#include "injector/net/watch.h"
#include "injector/thread.h"

#define MAX_CONNECTIONS 64
#define HEADER_TIMEOUT_MS (10 * SECOND_MS)
#define IDLE_TIMEOUT_MS (30 * SECOND_MS)

struct monitor {
    struct monitor_setup setup;
    int64_t started_at_ms;
    struct loop loop;
    struct server server; /* of every connection */
    struct watch *listener, *broker;
    struct list scrapers; /* oldest first */
    size_t scraper_count;
    int spare_fd; /* given up to say that there are no others */
    struct task stop;
    pthread_t thread;
};

struct scraper {
    struct list link;
    struct monitor *monitor;
    struct conn *conn;
};

/* What it says. */

static bool is_leased(const struct monitor *monitor)
{
    return lease_is_held(monitor->setup.services->lease, clock_steady_ms());
}

static const char *find_problem(const struct monitor *monitor)
{
    const char *problem = health_problem();

    return problem || is_leased(monitor) ? problem : "the injector has no lease from a broker";
}

static void write_metrics(const struct monitor *monitor, struct buf *out)
{
    const struct metric *expiry = GAUGE("locum_injector_certificate_expiry_timestamp_seconds",
                                        "When a certificate expires, since 1970.");
    const struct services *services = monitor->setup.services;
    struct traffic traffic = { 0 };
    uint64_t finished, delivered;

    for (size_t i = 0; i < monitor->setup.worker_count; i++)
        traffic_merge(&traffic, worker_traffic(monitor->setup.workers[i]));
    traffic_write_metrics(&traffic, out);

    spool_progress(services->spool, &finished, &delivered);
    metric_write(GAUGE("locum_injector_spool_records", "Audit records that wait for a broker."),
                 finished - delivered, out);
    metric_write(GAUGE("locum_injector_lease_held", "Whether it has a lease, and so may serve."),
                 is_leased(monitor), out);
    metric_write(COUNTER("locum_injector_link_failures_total", "Calls that no broker answered."),
                 health_link_failures(), out);
    metric_describe(expiry, out);
    monitor_write_expiry(expiry, "intermediate", authority_expiry(services->authority), out);
    monitor_write_expiry(expiry, "proxy", monitor->setup.port_cert_expires_at_ms, out);
}

/* Returns the status. */
static unsigned write_page(const struct monitor *monitor, enum monitor_page page, struct buf *out)
{
    if (page != MONITOR_METRICS)
        return monitor_write_verdict(page == MONITOR_HEALTH ? NULL : find_problem(monitor), out);
    monitor_write_process("locum-injector", monitor->started_at_ms, !find_problem(monitor), out);
    write_metrics(monitor, out);
    return 200;
}

/* To the broker: a packet for each that it sends. */

static void on_broker(void *owner)
{
    struct monitor *monitor = owner;
    OWNED(buf_free) struct buf text = BUF(METRICS_MAX_SIZE);
    char question;

    if (recv(monitor->setup.broker_fd, &question, 1, 0) != 1) {
        watch_rest(monitor->broker);
        return;
    }
    write_metrics(monitor, &text);
    if (!buf_ok(&text) || send(monitor->setup.broker_fd, text.ptr, text.len, MSG_NOSIGNAL) < 0)
        log_line(LOG_DEBUG, "cannot give the broker the metrics");
}

/* Over HTTP. */

static void answer(struct stream *stream, unsigned status, const char *type, struct slice body)
{
    struct field fields[] = {
        { .name = S("Content-Type"), .value = slice_of(type) },
        { .name = S("Cache-Control"), .value = S("no-store") },
        { .name = S("Allow"), .value = S(MONITOR_METHODS) },
    };
    const struct head head = { .status = status,
                               .reason = slice_of(http_status_text(status)),
                               .fields = { fields, COUNT(fields), COUNT(fields) },
                               .body = BODY_SIZED,
                               .length = body.len };

    stream_send_head(stream, &head);
    stream_send_data(stream, body);
    stream_send_end(stream, &(struct ending){ 0 });
    stream_release(&stream, RELEASE_GENTLY);
}

static void on_request(struct server *server, struct stream *stream, struct head *request)
{
    OWNED(buf_free) struct buf body = BUF(METRICS_MAX_SIZE);
    struct slice target = request->target;
    enum monitor_page page = monitor_page_at(slice_take_until(&target, '?'));

    if (page == MONITOR_NO_PAGE) {
        answer(stream, 404, MONITOR_TEXT_TYPE, S(MONITOR_NO_SUCH_PAGE "\n"));
    } else if (!monitor_takes_method(request->method)) {
        answer(stream, 405, MONITOR_TEXT_TYPE, S("this path takes only " MONITOR_METHODS "\n"));
    } else {
        unsigned status = write_page(CONTAINER_OF(server, struct monitor, server), page, &body);

        if (buf_ok(&body))
            answer(stream, status,
                   page == MONITOR_METRICS ? METRICS_CONTENT_TYPE : MONITOR_TEXT_TYPE,
                   buf_slice(&body));
        else
            answer(stream, 500, MONITOR_TEXT_TYPE, S("out of memory\n"));
    }
}

static void on_malformed(struct server *server, struct stream *stream, const struct err *err)
{
    (void)server;
    answer(stream, err->kind->status, MONITOR_TEXT_TYPE, S("this is not a request for a page\n"));
}

static void on_close(struct server *server)
{
    (void)server;
}

static void keep_spare(struct monitor *monitor)
{
    if (monitor->spare_fd < 0)
        monitor->spare_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void forget(struct scraper *scraper)
{
    if (!list_is_empty(&scraper->link))
        scraper->monitor->scraper_count--;
    list_remove(&scraper->link);
}

static void on_freed(void *context)
{
    struct scraper *scraper = context;

    forget(scraper);
    keep_spare(scraper->monitor);
    free(scraper);
}

/* So that those who sit still cannot shut out a health check. */
static void make_room(struct monitor *monitor)
{
    if (monitor->scraper_count < MAX_CONNECTIONS)
        return;
    struct scraper *oldest = CONTAINER_OF(monitor->scrapers.next, struct scraper, link);
    forget(oldest);
    conn_evict(oldest->conn);
}

static int accept_one(struct monitor *monitor)
{
    int fd = accept4(monitor->setup.listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0 || errno != EMFILE)
        return fd;
    health_report(HEALTH_NO_DESCRIPTORS);
    fd_close(&monitor->spare_fd);
    return accept4(monitor->setup.listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void on_connection(void *owner)
{
    struct monitor *monitor = owner;

    keep_spare(monitor);
    int fd = accept_one(monitor);
    struct conn *conn = fd >= 0 ? conn_accept(&monitor->loop, fd) : NULL;
    struct scraper *scraper = conn ? malloc(sizeof(*scraper)) : NULL;
    if (!scraper) {
        if (conn)
            conn_close(conn);
        watch_rest(monitor->listener);
        return;
    }
    make_room(monitor);
    *scraper = (struct scraper){ .monitor = monitor, .conn = conn };
    list_append(&monitor->scrapers, &scraper->link);
    monitor->scraper_count++;
    conn->on_freed = on_freed;
    conn->freed_context = scraper;
    h1_serve(conn, &monitor->server);
}

/* Life cycle. */

static void stop(struct task *task)
{
    struct monitor *monitor = CONTAINER_OF(task, struct monitor, stop);

    watch_stop(&monitor->listener);
    watch_stop(&monitor->broker);
    loop_stop(&monitor->loop);
}

static void *run(void *argument)
{
    struct monitor *monitor = argument;

    loop_run(&monitor->loop);
    fd_close(&monitor->spare_fd);
    return NULL;
}

static bool start(struct monitor *monitor, struct err *err)
{
    const struct monitor_setup *setup = &monitor->setup;
    struct loop *loop = &monitor->loop;

    if (!loop_init(loop, err))
        return false;
    keep_spare(monitor);
    if ((setup->listen_fd < 0 ||
         watch_start(loop, setup->listen_fd, on_connection, monitor, &monitor->listener, err)) &&
        (setup->broker_fd < 0 ||
         watch_start(loop, setup->broker_fd, on_broker, monitor, &monitor->broker, err)) &&
        thread_start(&monitor->thread, run, monitor, err))
        return true;
    stop(&monitor->stop);
    run(monitor);
    return false;
}

bool monitor_start(const struct monitor_setup *setup, struct monitor **out, struct err *err)
{
    struct monitor *monitor = calloc(1, sizeof(*monitor));

    *out = NULL;
    if (!monitor)
        return fail_memory(err);
    monitor->setup = *setup;
    monitor->started_at_ms = clock_wall_ms();
    monitor->server =
        (struct server){ on_request, on_malformed, on_close, HEADER_TIMEOUT_MS, IDLE_TIMEOUT_MS };
    monitor->spare_fd = -1;
    list_init(&monitor->scrapers);
    task_init(&monitor->stop, stop);
    if (!start(monitor, err)) {
        free(monitor);
        return false;
    }
    *out = monitor;
    return true;
}

void monitor_stop(struct monitor **monitor)
{
    if (!*monitor)
        return;
    loop_post(&(*monitor)->loop, &(*monitor)->stop);
    pthread_join((*monitor)->thread, NULL);
    free(*monitor);
    *monitor = NULL;
}
