/* common/join.h: the `join` settings, by which a remote injector finds its brokers. */
#pragma once
#include "common/arena.h"
#include "common/json.h"
#include "common/policy/host.h"

#define JOIN_MAX_BROKERS 16

struct join {
    struct join_broker {
        const char *url; /* has no final slash */
        struct origin origin;
    } * brokers;
    size_t broker_count; /* 0: this machine joins none */
    const char *ca_file; /* NULL: the system's roots */
    const char *key_file;
};

/* Relative paths are taken from base_dir. *out lives in arena. */
MUST_USE bool join_parse(const json_t *section, const char *base_dir, struct arena *arena,
                         struct join *out, struct err *err);
