/* clients/sandbox/sandbox.h: a command confined by namespaces, bubblewrap and a seccomp filter.
 *
 * In order: sandbox_create, hand the listeners to the injector, sandbox_start, sandbox_wait,
 * sandbox_free. The first two fork, so no other thread may be running during them, and
 * sandbox_start must be called by a thread that outlives the sandbox. */
#pragma once
#include "clients/run/child.h"
#include "clients/view/view.h"
#include "common/handover.h"

#define INIT_PROGRAM "locum-init"
#define SANDBOX_INIT_PATH "/dev/locum-init" /* inside */
#define SANDBOX_PORTS_MAX 24
#define SANDBOX_PUBLISHED_MAX 16
#define SANDBOX_EXIT_TIMEOUT 124

/* Zero is no limit. */
struct sandbox_limits {
    int64_t timeout_ms;
    uint64_t memory_bytes, scratch_bytes;
    uint32_t millicpus, pids;
};

struct sandbox_publish {
    uint16_t host_port, port;
};

struct sandbox_network {
    /* The ports other than 80 and 443 that the token's rules name. Repeats are harmless. */
    uint16_t named_ports[SANDBOX_PORTS_MAX];    /* with a host that is looked up */
    uint16_t loopback_ports[SANDBOX_PORTS_MAX]; /* with localhost or 127.0.0.1 */
    struct sandbox_publish published[SANDBOX_PUBLISHED_MAX];
    size_t named_count, loopback_count, published_count;
};

struct sandbox_command {
    char *const *words, *const *environment; /* each ends with NULL */
    const struct view *view;
    struct sandbox_limits limits;
};

struct sandbox_outcome {
    int exit_status; /* as a shell would report it */
    bool timed_out, out_of_memory;
    uint64_t cpu_ms, peak_memory_bytes;
};

struct sandbox;

/* These read the values of flags, and fail with ERR_INVALID. A size is "512M", "2GiB" or bytes;
 * processors are "2" or "0.5"; a port to publish is "3000" or "HOST_PORT:PORT". */
MUST_USE bool sandbox_parse_size(const char *text, uint64_t *bytes, struct err *err);
MUST_USE bool sandbox_parse_cpus(const char *text, uint32_t *millicpus, struct err *err);
MUST_USE bool sandbox_add_published(struct sandbox_network *network, const char *text,
                                    struct err *err);

/* Makes the user and network namespaces, and listens there. Caller owns *out. */
MUST_USE bool sandbox_create(const struct sandbox_network *network, struct sandbox **out,
                             struct err *err);

/* Borrowed until sandbox_free. */
const struct handover_sockets *sandbox_listeners(const struct sandbox *sandbox);

/* Returns once the limits hold and the command is on its way. A command that cannot be executed
 * says why, and exits with EXIT_NOT_FOUND or EXIT_CANNOT_EXECUTE. */
MUST_USE bool sandbox_start(struct sandbox *sandbox, const struct sandbox_command *command,
                            const struct held_signals *signals, struct err *err);

/* Relays the terminal, signals and published ports until nothing in the sandbox is alive. */
MUST_USE bool sandbox_wait(struct sandbox *sandbox, struct sandbox_outcome *out, struct err *err);

/* Ends whatever still runs. Safe to repeat. */
void sandbox_free(struct sandbox **sandbox);

/* Runs a command that does nothing, under those limits. It fails as a real run would, with the
 * remedy. It sees the host's files read-only, so there is no scratch space to bound. */
MUST_USE bool sandbox_probe(const struct sandbox_limits *limits, struct err *err);
