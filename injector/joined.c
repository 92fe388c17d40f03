#include "injector/joined.h"

#include "common/notify.h"
#include "common/port.h"
#include "injector/enrolment.h"
#include "injector/resolver.h"
#include "injector/run/socket.h"

#define PORT_PATIENCE_MS 2000 /* the injector before this one may still be on its way out */

static bool check_joins(const struct paths *paths, const struct config *config, struct err *err)
{
    if (config->join.broker_count == 0) {
        err_set(err, &ERR_INVALID, "%s names no broker in join.brokers", paths->config_file);
        return fail_hint(err, "docs/injectors.md says how to join some. To run everything on this "
                              "machine, use `locum serve`.");
    }
    return config->injector.serves ||
           fail(err, &ERR_INVALID,
                "%s: injector.listen is null, which only a broker can do without",
                paths->config_file);
}

static bool read_key(const char *path, struct link_target *target, struct err *err)
{
    OWNED(buf_free) struct buf key = { 0 };

    return enrolment_read_key(path, &key, err) && link_target_set_key(target, buf_slice(&key), err);
}

static bool claim_ports(struct injector *injector, const struct paths *paths, struct config *config,
                        struct err *err)
{
    if (!claim_port(&config->injector.listen, PORT_PATIENCE_MS, &injector->listen_fd, err))
        return fail_context(err, "%s: injector: listen", paths->config_file);
    return !config->metrics.is_on ||
           claim_port(&config->metrics.listen, PORT_PATIENCE_MS, &injector->metrics_listen_fd,
                      err) ||
           fail_context(err, "%s: metrics: listen", paths->config_file);
}

/* Once the spool is locked, so that the injector before this one has gone. One that cannot have
 * the socket, as on a read-only system, still serves its port. */
static void take_runs(struct injector *injector, const struct paths *paths)
{
    struct err why;

    if (!run_socket_claim(paths, &injector->run_fd, &why))
        log_failure(LOG_WARNING, "taking no sandboxes from `locum run`", &why);
}

/* The service manager hears from it only this once: a datagram socket that was kept could be sent
 * from to any path. The ports are bound by now, so connections wait. */
static bool confine_and_notify(const struct injector *injector, struct err *err)
{
    OWNED(fd_close) int manager = notify_open();

    if (!injector_confine(injector, err))
        return false;
    notify_send(manager, NOTIFY_READY);
    return true;
}

static void announce(const struct config *config)
{
    char address[ADDRESS_TEXT_SIZE], metrics[ADDRESS_TEXT_SIZE];

    address_format(&config->injector.listen, address);
    address_format(&config->metrics.listen, metrics);
    if (config->metrics.is_on)
        log_line(LOG_INFO, "metrics: http://%s/metrics", metrics);
    log_line(LOG_INFO, "listening: proxy %s://%s", config->injector.cert_file ? "https" : "http",
             address);
}

bool joined_run(struct injector *injector, const struct paths *paths, struct config *config,
                struct err *err)
{
    OWNED(brokers_close) struct brokers brokers = { 0 };

    log_init(INJECTOR_PROGRAM, config->log_level);
    bool ok = check_joins(paths, config, err) && resolver_start(&injector->resolver_lacks, err) &&
              read_key(config->join.key_file, &injector->target, err) &&
              claim_ports(injector, paths, config, err) &&
              brokers_open(&brokers, &config->join, err);
    if (ok) {
        injector->target.brokers = &brokers;
        injector->spool_folder = paths->spool_dir;
        injector->services.takes_others_runs = paths->service != NULL;
        settings_from_config(config, &injector->services.settings);
        ok = injector_prepare(injector, err);
    }
    if (ok) {
        take_runs(injector, paths);
        ok = confine_and_notify(injector, err) &&
             broker_ports_start(&config->join, &brokers.ports, err);
        injector->services.broker_ports = brokers.ports;
        ok = ok && injector_start(injector, err);
    }
    if (ok) {
        announce(config);
        injector_serve(injector);
    }
    injector_stop(injector);
    link_target_forget_key(&injector->target);
    injector->target.brokers = NULL;
    fd_close(&injector->listen_fd);
    fd_close(&injector->run_fd);
    fd_close(&injector->metrics_listen_fd);
    return ok;
}
