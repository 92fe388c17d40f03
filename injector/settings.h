/* injector/settings.h: from the broker's answer to hello, or a remote injector's own file.
 * Read-only once made. */
#pragma once
#include "common/config.h"

struct timeouts {
    int64_t connect_ms, first_byte_ms, idle_ms, header_ms;
};

struct caps {
    size_t connections, requests, body_bytes; /* for a token's family */
    size_t strangers;                         /* connections that have shown no token */
};

struct settings {
    size_t threads, spool_limit;
    bool requires_confinement;
    enum log_level log_level;
    struct timeouts timeouts;
    struct caps caps;
    int64_t stop_delay_ms; /* 0 under a broker, which waits before it passes the signal on */
    int64_t drain_ms;
    const char *cert_file, *key_file; /* of the proxy port; both NULL without TLS */
    char proxy_url[ORIGIN_TEXT_SIZE]; /* for child tokens; empty leaves it to the broker */
    struct egress egress;
    struct arena arena;
};

/* Call settings_free whatever the result. */
MUST_USE bool settings_parse(const json_t *hello, struct settings *out, struct err *err);

/* Once config's ports are bound. *out borrows from it. */
void settings_from_config(const struct config *config, struct settings *out);

void settings_free(struct settings *settings);
