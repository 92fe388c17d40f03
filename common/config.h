/* common/config.h: config.json, as docs/configuration.md describes it. */
#pragma once
#include "common/egress.h"
#include "common/enrolments.h"
#include "common/join.h"
#include "common/log.h"
#include "common/paths.h"
#include "common/sources.h"
#include "common/unlock.h"
#include "common/webhooks.h"

#define PASSPHRASE_MAX_LEN 1024

/* The first three are 0 unless given: their defaults depend on the injector's process. */
struct config_limits {
    int64_t connections_per_token, requests_per_token, anonymous_connections, body_mb_per_token;
};

/* Defaults are filled in, and paths are absolute. */
struct config {
    struct {
        bool serves; /* false: the broker has no injector of its own */
        struct address listen;
        const char *advertise_url;        /* NULL: none; has no final slash */
        const char *cert_file, *key_file; /* both NULL without TLS */
        struct address local_listen; /* no setting: a port without TLS, once a broker binds one */
        bool requires_confinement;
        int64_t threads, lease_ms, spool_limit_mb;
        int64_t connect_ms, first_byte_ms, idle_ms, header_ms;
        struct config_limits limits;
    } injector;
    struct {
        bool serves_tcp;
        bool listen_given; /* false: listen is the default */
        struct address listen;
        const char *advertise_url;        /* as the injector's */
        const char *cert_file, *key_file; /* both NULL without TLS */
    } broker;
    struct {
        bool is_on;
        struct address listen;
        const char *cert_file, *key_file; /* both NULL: the broker's */
        struct enrolments injectors;
    } link;
    struct join join;
    struct egress egress;
    struct webhooks webhooks;
    struct sources sources;
    struct config_store {
        const char *url; /* NULL for SQLite. It may hold a password, so never show it. */
        enum unlock_method method;
        const char *key_file;        /* of UNLOCK_KEY_FILE */
        const char *passphrase_file; /* of UNLOCK_PASSPHRASE; NULL: ask */
        char **key_command;          /* of UNLOCK_COMMAND; ends with NULL */
    } store;
    struct {
        int64_t wait_ms, expiry_ms;
    } approvals;
    struct {
        int64_t retention_ms; /* 0: for ever */
    } audit;
    struct {
        bool is_on;
        struct address listen;
    } metrics;
    struct {
        int64_t delay_ms, drain_ms;
    } shutdown;
    enum log_level log_level;
    enum log_format log_format;
    json_t *profiles; /* {NAME: the flags of `locum run`} */
    struct arena arena;
};

/* A missing or blank file gives the defaults. An error names the file, the key and the cause.
 * Call config_free whatever the result. */
MUST_USE bool config_load(const struct paths *paths, struct config *out, struct err *err);
void config_free(struct config *config);

/* The section injector.limits, as the link carries it too. Caller owns the JSON. */
MUST_USE bool config_limits_parse(const json_t *section, struct config_limits *out,
                                  struct err *err);
MUST_USE json_t *config_limits_to_json(const struct config_limits *limits);

/* Sets egress->own to the broker's listeners. */
void config_own_addresses(const struct config *config, struct egress *egress);

/* Whether the broker has to be handed a passphrase to start. */
static inline bool config_asks_passphrase(const struct config *config)
{
    return config->store.method == UNLOCK_PASSPHRASE && !config->store.passphrase_file;
}
