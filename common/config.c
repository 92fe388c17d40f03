#include "common/config.h"

#include "common/clock.h"
#include "common/config_value.h"
#include "common/file.h"
#include "common/policy/host.h"
#include "common/textfile.h"

#define CONFIG_MAX_SIZE MIB
#define MAX_COUNT 1000000

#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct reader {
    const struct paths *paths;
    struct config *config;
};

typedef bool section_reader(const struct reader *, const json_t *section, struct err *);

static bool read_section(const struct reader *reader, const json_t *parent, const char *key,
                         section_reader *read, struct err *err)
{
    OWNED(json_release) json_t *empty = json_object();
    json_t *section = empty;

    if (!empty)
        return fail_memory(err);
    if (!json_get_object(parent, key, &section, err))
        return false;
    return read(reader, section, err) || fail_context(err, "%s", key);
}

static bool get_listen(const json_t *section, const char *otherwise, struct address *out,
                       struct err *err)
{
    const char *text = otherwise;

    if (!json_get_string(section, "listen", &text, err))
        return false;
    return address_parse(slice_of(text), out, err) || fail_context(err, "listen");
}

static bool get_path(const struct reader *reader, const json_t *section, const char *key,
                     const char **out, struct err *err)
{
    return config_get_path(section, key, reader->paths->config_dir, &reader->config->arena, out,
                           err);
}

static bool get_tls(const struct reader *reader, const json_t *section, const char **cert_file,
                    const char **key_file, struct err *err)
{
    if (!json_check_keys(section, KEYS("cert_file", "key_file"), err) ||
        !get_path(reader, section, "cert_file", cert_file, err) ||
        !get_path(reader, section, "key_file", key_file, err))
        return false;
    return !*cert_file == !*key_file ||
           fail(err, &ERR_INVALID, "'cert_file' and 'key_file' go together");
}

static bool read_timeouts(const struct reader *reader, const json_t *section, struct err *err)
{
    struct config *config = reader->config;
    const int64_t min = 10, max = 7 * DAY_MS;

    config->injector.connect_ms = 10 * SECOND_MS;
    config->injector.first_byte_ms = config->injector.idle_ms = 15 * MINUTE_MS;
    config->injector.header_ms = MINUTE_MS;
    return json_check_keys(section, KEYS("connect", "first_byte", "idle", "header"), err) &&
           config_get_duration(section, "connect", min, max, &config->injector.connect_ms, err) &&
           config_get_duration(section, "first_byte", min, max, &config->injector.first_byte_ms,
                               err) &&
           config_get_duration(section, "idle", min, max, &config->injector.idle_ms, err) &&
           config_get_duration(section, "header", min, max, &config->injector.header_ms, err);
}

bool config_limits_parse(const json_t *section, struct config_limits *out, struct err *err)
{
    *out = (struct config_limits){ .body_mb_per_token = 128 };
    return json_get_int(section, "connections_per_token", 1, MAX_COUNT, &out->connections_per_token,
                        err) &&
           json_get_int(section, "requests_per_token", 1, MAX_COUNT, &out->requests_per_token,
                        err) &&
           json_get_int(section, "anonymous_connections", 1, MAX_COUNT, &out->anonymous_connections,
                        err) &&
           json_get_int(section, "body_mb_per_token", 1, 65536, &out->body_mb_per_token, err);
}

static json_t *count_or_null(int64_t count)
{
    return count ? json_integer(count) : json_null();
}

json_t *config_limits_to_json(const struct config_limits *limits)
{
    /* clang-format off */
    return json_pack("{so so so so}",
        "connections_per_token", count_or_null(limits->connections_per_token),
        "requests_per_token", count_or_null(limits->requests_per_token),
        "anonymous_connections", count_or_null(limits->anonymous_connections),
        "body_mb_per_token", count_or_null(limits->body_mb_per_token));
    /* clang-format on */
}

static bool read_limits(const struct reader *reader, const json_t *section, struct err *err)
{
    const char *const *keys = KEYS("connections_per_token", "requests_per_token",
                                   "anonymous_connections", "body_mb_per_token");

    return json_check_keys(section, keys, err) &&
           config_limits_parse(section, &reader->config->injector.limits, err);
}

static bool get_advertise_url(struct config *config, const json_t *section, const char *example,
                              const char **out, struct err *err)
{
    const char *text = NULL;
    struct url url;

    if (!json_get_string(section, "advertise_url", &text, err))
        return false;
    if (!text)
        return true;

    struct slice given = slice_of(text);
    if (slice_ends(given, S("/")))
        given.len--;
    if (!(slice_starts(given, S("http://")) || slice_starts(given, S("https://"))) ||
        slice_has(given, '#') || !url_parse(given, &url, err) || url.path.len || url.query.len)
        return fail(err, &ERR_INVALID,
                    "'advertise_url' must be a scheme, a host and a port, as in %s", example);
    *out = arena_string(&config->arena, given);
    return *out || fail_memory(err);
}

static bool read_injector_tls(const struct reader *reader, const json_t *section, struct err *err)
{
    return get_tls(reader, section, &reader->config->injector.cert_file,
                   &reader->config->injector.key_file, err);
}

static bool read_injector(const struct reader *reader, const json_t *section, struct err *err)
{
    const char *const *keys =
        KEYS("listen", "advertise_url", "allow_remote_plaintext", "tls", "threads", "lease",
             "spool_limit_mb", "timeouts", "limits", "require_confinement");
    struct config *config = reader->config;
    bool remote = false;

    config->injector.serves = !json_is_null(json_object_get(section, "listen"));
    config->injector.threads = 2;
    config->injector.lease_ms = 5 * SECOND_MS;
    config->injector.spool_limit_mb = 256;
    if (!json_check_keys(section, keys, err) ||
        !get_listen(section, "127.0.0.1:8642", &config->injector.listen, err) ||
        !get_advertise_url(config, section, "http://172.17.0.1:8642",
                           &config->injector.advertise_url, err) ||
        !json_get_bool(section, "allow_remote_plaintext", &remote, err) ||
        !json_get_bool(section, "require_confinement", &config->injector.requires_confinement,
                       err) ||
        !json_get_int(section, "threads", 1, 64, &config->injector.threads, err) ||
        !config_get_duration(section, "lease", 200, HOUR_MS, &config->injector.lease_ms, err) ||
        !json_get_int(section, "spool_limit_mb", 1, 65536, &config->injector.spool_limit_mb, err) ||
        !read_section(reader, section, "tls", read_injector_tls, err) ||
        !read_section(reader, section, "limits", read_limits, err) ||
        !read_section(reader, section, "timeouts", read_timeouts, err))
        return false;
    if (!remote && !config->injector.cert_file && !address_is_loopback(&config->injector.listen)) {
        err_set(err, &ERR_INVALID, "'listen' is off loopback, where tokens travel unencrypted");
        return fail_hint(err, "Set injector.tls; or, on a network that you trust, "
                              "injector.allow_remote_plaintext.");
    }
    return true;
}

static bool read_tls(const struct reader *reader, const json_t *section, struct err *err)
{
    return get_tls(reader, section, &reader->config->broker.cert_file,
                   &reader->config->broker.key_file, err);
}

static bool read_broker(const struct reader *reader, const json_t *section, struct err *err)
{
    struct config *config = reader->config;
    const json_t *listen = json_object_get(section, "listen");

    config->broker.listen_given = listen != NULL;
    config->broker.serves_tcp = !json_is_null(listen);
    if (!json_check_keys(section, KEYS("listen", "advertise_url", "tls"), err) ||
        !get_listen(section, "127.0.0.1:8641", &config->broker.listen, err) ||
        !get_advertise_url(config, section, "https://locum.example.com",
                           &config->broker.advertise_url, err) ||
        !read_section(reader, section, "tls", read_tls, err))
        return false;
    if (!config->broker.cert_file && !address_is_loopback(&config->broker.listen)) {
        err_set(err, &ERR_INVALID, "'listen' is off loopback, which requires TLS");
        return fail_hint(err, "Set broker.tls.cert_file and broker.tls.key_file.");
    }
    return true;
}

static bool read_link_tls(const struct reader *reader, const json_t *section, struct err *err)
{
    return get_tls(reader, section, &reader->config->link.cert_file, &reader->config->link.key_file,
                   err);
}

static bool read_enrolments(const struct reader *reader, const json_t *section, struct err *err)
{
    return enrolments_parse((json_t *)section, &reader->config->arena,
                            &reader->config->link.injectors, err);
}

static bool read_link(const struct reader *reader, const json_t *section, struct err *err)
{
    struct config *config = reader->config;
    const json_t *listen = json_object_get(section, "listen");

    config->link.is_on = listen && !json_is_null(listen);
    if (!json_check_keys(section, KEYS("listen", "tls", "injectors"), err) ||
        (config->link.is_on && !get_listen(section, NULL, &config->link.listen, err)) ||
        !read_section(reader, section, "tls", read_link_tls, err) ||
        !read_section(reader, section, "injectors", read_enrolments, err))
        return false;
    if (!listen && config->link.injectors.count > 0) {
        err_set(err, &ERR_INVALID, "'injectors' cannot join without 'listen'");
        return fail_hint(err, "Set link.listen, as in \"0.0.0.0:8643\".");
    }
    if (config->link.is_on && !config->link.cert_file && !config->broker.cert_file) {
        err_set(err, &ERR_INVALID, "'listen' requires TLS, since secrets cross the link");
        return fail_hint(err, "Set cert_file and key_file in link.tls, or in broker.tls.");
    }
    return true;
}

static bool read_egress(const struct reader *reader, const json_t *section, struct err *err)
{
    struct config *config = reader->config;

    return egress_parse(section, reader->paths->config_dir, &config->arena, &config->egress, err) &&
           parents_inherit(section, &config->injector.listen, &config->arena,
                           &config->egress.parents, err);
}

/* The broker has libpq read the rest of it. */
static bool get_store_url(const struct reader *reader, const json_t *section, struct err *err)
{
    const char *text = NULL;

    if (!json_get_string(section, "url", &text, err))
        return false;
    if (!text)
        return true;

    struct slice url = slice_of(text);
    if (!slice_starts(url, S("postgresql://")) && !slice_starts(url, S("postgres://")))
        return fail(err, &ERR_INVALID, "'url' must begin with postgresql://; omit it for SQLite");
    reader->config->store.url = arena_string(&reader->config->arena, url);
    return reader->config->store.url || fail_memory(err);
}

static bool read_store(const struct reader *reader, const json_t *section, struct err *err)
{
    const char *const *keys =
        KEYS("url", "key_file", "passphrase", "passphrase_file", "key_command");
    struct config_store *store = &reader->config->store;
    bool passphrase = false;

    if (!json_check_keys(section, keys, err) || !get_store_url(reader, section, err) ||
        !get_path(reader, section, "key_file", &store->key_file, err) ||
        !json_get_bool(section, "passphrase", &passphrase, err) ||
        !get_path(reader, section, "passphrase_file", &store->passphrase_file, err) ||
        !config_get_command(section, "key_command", &reader->config->arena, &store->key_command,
                            err))
        return false;
    if ((store->key_file != NULL) + passphrase + (store->key_command != NULL) > 1)
        return fail(err, &ERR_INVALID, "choose one of 'key_file', 'passphrase' and 'key_command'");
    if (store->passphrase_file && !passphrase)
        return fail(err, &ERR_INVALID, "'passphrase_file' needs \"passphrase\": true");

    store->method = store->key_command ? UNLOCK_COMMAND
                    : passphrase       ? UNLOCK_PASSPHRASE
                                       : UNLOCK_KEY_FILE;
    if (store->method == UNLOCK_KEY_FILE && !store->key_file)
        return path_absolute(reader->paths->key_file, NULL, &reader->config->arena,
                             &store->key_file, err);
    return true;
}

static bool read_approvals(const struct reader *reader, const json_t *section, struct err *err)
{
    struct config *config = reader->config;

    config->approvals.wait_ms = 50 * SECOND_MS; /* many clients give up after a minute */
    config->approvals.expiry_ms = HOUR_MS;
    return json_check_keys(section, KEYS("wait", "expiry"), err) &&
           config_get_duration(section, "wait", 0, HOUR_MS, &config->approvals.wait_ms, err) &&
           config_get_duration(section, "expiry", SECOND_MS, 7 * DAY_MS,
                               &config->approvals.expiry_ms, err);
}

static bool read_audit(const struct reader *reader, const json_t *section, struct err *err)
{
    return json_check_keys(section, KEYS("retention"), err) &&
           config_get_duration(section, "retention", DAY_MS, 36500 * DAY_MS,
                               &reader->config->audit.retention_ms, err);
}

static bool read_metrics(const struct reader *reader, const json_t *section, struct err *err)
{
    struct config *config = reader->config;
    const json_t *listen = json_object_get(section, "listen");

    config->metrics.is_on = listen && !json_is_null(listen);
    return json_check_keys(section, KEYS("listen"), err) &&
           (!config->metrics.is_on || get_listen(section, NULL, &config->metrics.listen, err));
}

static bool read_shutdown(const struct reader *reader, const json_t *section, struct err *err)
{
    struct config *config = reader->config;

    config->shutdown.drain_ms = 25 * SECOND_MS; /* Kubernetes kills after 30 */
    return json_check_keys(section, KEYS("delay", "drain"), err) &&
           config_get_duration(section, "delay", 0, HOUR_MS, &config->shutdown.delay_ms, err) &&
           config_get_duration(section, "drain", 0, HOUR_MS, &config->shutdown.drain_ms, err);
}

static bool read_log(const struct reader *reader, const json_t *section, struct err *err)
{
    const char *level = "info";
    size_t format = LOG_TEXT;

    if (!json_check_keys(section, KEYS("level", "format"), err) ||
        !json_get_string(section, "level", &level, err) ||
        !json_get_choice(section, "format", LOG_FORMAT_NAMES, &format, err))
        return false;
    reader->config->log_format = (enum log_format)format;
    if (!log_level_parse(level, &reader->config->log_level))
        return fail(err, &ERR_INVALID, "'level' must be error, warning, info or debug");
    return true;
}

/* What is in one is for `locum run` to check, so that a mistake there never stops the daemon. */
static bool read_profiles(const struct reader *reader, const json_t *section, struct err *err)
{
    reader->config->profiles = json_deep_copy(section);
    return reader->config->profiles || fail_memory(err);
}

static bool read_webhooks(const struct reader *reader, const json_t *section, struct err *err)
{
    return webhooks_parse((json_t *)section, reader->paths->config_dir, &reader->config->arena,
                          &reader->config->webhooks, err);
}

static bool read_sources(const struct reader *reader, const json_t *section, struct err *err)
{
    return sources_parse((json_t *)section, reader->paths->config_dir, &reader->config->arena,
                         &reader->config->sources, err);
}

static bool read_join(const struct reader *reader, const json_t *section, struct err *err)
{
    const struct paths *paths = reader->paths;
    struct config *config = reader->config;

    if (!join_parse(section, paths->config_dir, &config->arena, &config->join, err))
        return false;
    /* A service cannot write beside its configuration. */
    return !paths->service || json_object_get(section, "key_file") ||
           path_absolute(paths->key_file, NULL, &config->arena, &config->join.key_file, err);
}

static bool read_config(const struct reader *reader, struct slice text, struct err *err)
{
    OWNED(json_release) json_t *root = NULL;

    return json_parse(slice_trim_lines(text).len ? text : S("{}"), &root, err) &&
           json_check_keys(root,
                           KEYS("injector", "broker", "link", "join", "egress", "store",
                                "approvals", "audit", "log", "metrics", "profiles", "webhooks",
                                "sources", "shutdown"),
                           err) &&
           /* First, so that any other mistake is logged in its format. */
           read_section(reader, root, "log", read_log, err) &&
           read_section(reader, root, "profiles", read_profiles, err) &&
           read_section(reader, root, "injector", read_injector, err) &&
           read_section(reader, root, "broker", read_broker, err) &&
           read_section(reader, root, "link", read_link, err) &&
           read_section(reader, root, "join", read_join, err) &&
           read_section(reader, root, "egress", read_egress, err) &&
           read_section(reader, root, "store", read_store, err) &&
           read_section(reader, root, "webhooks", read_webhooks, err) &&
           read_section(reader, root, "sources", read_sources, err) &&
           read_section(reader, root, "approvals", read_approvals, err) &&
           read_section(reader, root, "audit", read_audit, err) &&
           read_section(reader, root, "metrics", read_metrics, err) &&
           read_section(reader, root, "shutdown", read_shutdown, err);
}

bool config_load(const struct paths *paths, struct config *out, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(CONFIG_MAX_SIZE);
    const struct reader reader = { paths, out };

    *out = (struct config){ 0 };
    if (file_exists(paths->config_file) && !textfile_read(paths->config_file, &text, err))
        return false;
    if (read_config(&reader, buf_slice(&text), err))
        return true;
    if (err->hint[0] == '\0')
        err_set_hint(err, "Correct the file; docs/configuration.md lists every key.");
    return fail_context(err, "%s", paths->config_file);
}

void config_own_addresses(const struct config *config, struct egress *egress)
{
    egress->own_count = 0;
    if (config->injector.serves)
        egress->own[egress->own_count++] = config->injector.listen;
    if (config->injector.local_listen.port)
        egress->own[egress->own_count++] = config->injector.local_listen;
    if (config->broker.serves_tcp)
        egress->own[egress->own_count++] = config->broker.listen;
    if (config->link.is_on)
        egress->own[egress->own_count++] = config->link.listen;
    if (config->metrics.is_on)
        egress->own[egress->own_count++] = config->metrics.listen;
}

void config_free(struct config *config)
{
    json_decref(config->profiles);
    sources_free(&config->sources);
    arena_free(&config->arena);
    *config = (struct config){ 0 };
}
