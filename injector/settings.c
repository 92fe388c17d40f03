#include "injector/settings.h"

#include <stdio.h>
#include <sys/resource.h>

#include "common/clock.h"
#include "common/config_value.h"

#define MAX_THREADS 256
#define MAX_TIMEOUT_MS (36500 * DAY_MS)
#define DEFAULT_PER_TOKEN 8192
#define DEFAULT_STRANGERS 4096

/* A token's connections, those upstream for its requests, and the strangers still leave others a
 * quarter of the descriptors. */
static size_t given_or_default(int64_t given, size_t most)
{
    struct rlimit files;

    if (given)
        return (size_t)given;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 ? size_min(files.rlim_max / 4, most) : most;
}

static struct caps caps_from(const struct config_limits *given)
{
    return (struct caps){
        .connections = given_or_default(given->connections_per_token, DEFAULT_PER_TOKEN),
        .requests = given_or_default(given->requests_per_token, DEFAULT_PER_TOKEN),
        .body_bytes = (size_t)given->body_mb_per_token * MIB,
        .strangers = given_or_default(given->anonymous_connections, DEFAULT_STRANGERS),
    };
}

static bool need_int(const json_t *object, const char *key, int64_t max, int64_t *out,
                     struct err *err)
{
    *out = 0;
    return json_get_int(object, key, 1, max, out, err) &&
           (*out != 0 || fail(err, &ERR_INVALID, "'%s' is required", key));
}

static bool parse_timeouts(const json_t *object, struct timeouts *out, struct err *err)
{
    return need_int(object, "connect", MAX_TIMEOUT_MS, &out->connect_ms, err) &&
           need_int(object, "first_byte", MAX_TIMEOUT_MS, &out->first_byte_ms, err) &&
           need_int(object, "idle", MAX_TIMEOUT_MS, &out->idle_ms, err) &&
           need_int(object, "header", MAX_TIMEOUT_MS, &out->header_ms, err);
}

static bool parse_own_addresses(const json_t *hello, struct egress *egress, struct err *err)
{
    json_t *list = NULL;

    if (!json_get_array(hello, "own_addresses", EGRESS_MAX_OWN, &list, err))
        return false;
    for (; egress->own_count < json_array_size(list); egress->own_count++) {
        if (!address_parse(json_slice(json_array_get(list, egress->own_count)),
                           &egress->own[egress->own_count], err))
            return false;
    }
    return true;
}

static bool parse_tls(const json_t *tls, struct settings *out, struct err *err)
{
    return config_get_path(tls, "cert_file", "/", &out->arena, &out->cert_file, err) &&
           config_get_path(tls, "key_file", "/", &out->arena, &out->key_file, err) &&
           (!out->cert_file == !out->key_file || fail(err, &ERR_INVALID, "'tls' lacks a file"));
}

bool settings_parse(const json_t *hello, struct settings *out, struct err *err)
{
    int64_t threads = 0, spool_limit = 0;
    struct config_limits limits;
    const char *level = NULL;

    *out = (struct settings){ 0 };
    if (!need_int(hello, "threads", MAX_THREADS, &threads, err) ||
        !need_int(hello, "spool_limit", INT64_MAX, &spool_limit, err) ||
        !json_need_string(hello, "log_level", &level, err) ||
        !json_get_bool(hello, "require_confinement", &out->requires_confinement, err) ||
        !json_get_int(hello, "drain_ms", 0, MAX_TIMEOUT_MS, &out->drain_ms, err) ||
        !parse_timeouts(json_object_get(hello, "timeouts_ms"), &out->timeouts, err) ||
        !config_limits_parse(json_object_get(hello, "limits"), &limits, err) ||
        !egress_parse(json_object_get(hello, "egress"), NULL, &out->arena, &out->egress, err) ||
        !parse_tls(json_object_get(hello, "tls"), out, err) ||
        !parse_own_addresses(hello, &out->egress, err))
        return false;
    out->caps = caps_from(&limits);
    out->threads = (size_t)threads;
    out->spool_limit = (size_t)spool_limit;
    return log_level_parse(level, &out->log_level) || fail(err, &ERR_INVALID, "unknown log level");
}

/* An injector on loopback serves its own machine, for which no broker can name it. */
static void name_proxy(const struct config *config, char out[ORIGIN_TEXT_SIZE])
{
    char address[ADDRESS_TEXT_SIZE];

    address_format(&config->injector.listen, address);
    if (config->injector.advertise_url)
        snprintf(out, ORIGIN_TEXT_SIZE, "%s", config->injector.advertise_url);
    else if (address_is_loopback(&config->injector.listen) && !config->injector.cert_file)
        snprintf(out, ORIGIN_TEXT_SIZE, "http://%s", address);
}

void settings_from_config(const struct config *config, struct settings *out)
{
    *out = (struct settings){
        .threads = (size_t)config->injector.threads,
        .spool_limit = (size_t)config->injector.spool_limit_mb * MIB,
        .requires_confinement = config->injector.requires_confinement,
        .log_level = config->log_level,
        .timeouts = { config->injector.connect_ms, config->injector.first_byte_ms,
                      config->injector.idle_ms, config->injector.header_ms },
        .caps = caps_from(&config->injector.limits),
        .stop_delay_ms = config->shutdown.delay_ms,
        .drain_ms = config->shutdown.drain_ms,
        .cert_file = config->injector.cert_file,
        .key_file = config->injector.key_file,
        .egress = config->egress,
    };
    name_proxy(config, out->proxy_url);
    out->egress.own[out->egress.own_count++] = config->injector.listen;
    if (config->metrics.is_on)
        out->egress.own[out->egress.own_count++] = config->metrics.listen;
}

void settings_free(struct settings *settings)
{
    arena_free(&settings->arena);
}
