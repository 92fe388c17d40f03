#include "injector/joined.h"

#include "common/notify.h"
#include "common/port.h"
#include "injector/enrolment.h"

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

static void announce(const struct config *config)
{
    char address[ADDRESS_TEXT_SIZE];

    address_format(&config->injector.listen, address);
    char metrics[ADDRESS_TEXT_SIZE];

    address_format(&config->metrics.listen, metrics);
    if (config->metrics.is_on)
        log_line(LOG_INFO, "metrics: http://%s/metrics", metrics);
    log_line(LOG_INFO, "listening: proxy %s://%s", config->injector.cert_file ? "https" : "http",
             address);
    notify_manager(NOTIFY_READY);
}

bool joined_run(struct injector *injector, const struct paths *paths, struct config *config,
                struct err *err)
{
    OWNED(brokers_close) struct brokers brokers = { 0 };
    OWNED(buf_free) struct buf key = { 0 };

    log_init(INJECTOR_PROGRAM, config->log_level);
    bool ok =
        check_joins(paths, config, err) && enrolment_read_key(config->join.key_file, &key, err) &&
        claim_ports(injector, paths, config, err) && brokers_open(&brokers, &config->join, err);
    if (ok) {
        injector->target.key = (const char *)key.ptr;
        injector->target.brokers = &brokers;
        injector->spool_folder = paths->spool_dir;
        injector->services.broker_ports = brokers.ports;
        settings_from_config(config, &injector->services.settings);
        ok = injector_start(injector, err);
    }
    if (ok) {
        announce(config);
        injector_serve(injector);
    }
    injector_stop(injector);
    injector->target = (struct link_target){ 0 };
    fd_close(&injector->listen_fd);
    fd_close(&injector->metrics_listen_fd);
    return ok;
}
