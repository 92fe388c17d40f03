/* injector/link/transfer.h: one HTTP exchange with one broker, for client.c alone. */
#pragma once
#include "injector/link/client.h"

/* It keeps its connection for the next exchange. */
struct transfer {
    const struct transfer_methods *methods;
    atomic_bool cancelled;
};

struct attempt {
    const char *route;
    struct slice body;
    bool is_json;
    bool is_repeatable; /* false: it is never sent twice, not even by libcurl */
    unsigned broker;    /* of a remote injector: the index */
    bool follows_lease; /* give up, where that is safe, when a new term begins */
    int64_t timeout_ms;

    /* Its results. */
    bool was_sent; /* so it may have arrived */
    long status;   /* 0 if no answer came */
};

/* Borrows target. Caller owns *out. */
MUST_USE bool transfer_open(const struct link_target *target, struct transfer **out,
                            struct err *err);
void transfer_close(struct transfer **transfer);

/* True if an answer came, of any status. Appends its body to received. */
MUST_USE bool transfer_run(struct transfer *transfer, struct attempt *attempt, struct buf *received,
                           struct err *err);

/* Cancelling cuts it short. */
void transfer_pause(struct transfer *transfer, int64_t ms);

/* From any thread. */
void transfer_cancel(struct transfer *transfer);
bool transfer_is_cancelled(struct transfer *transfer);

/* The two kinds. Each may set *out even as it fails, for the caller to close. */

struct transfer_methods {
    bool (*run)(struct transfer *transfer, struct attempt *attempt, struct buf *received,
                struct err *err);
    void (*rest)(struct transfer *transfer, int64_t ms);
    void (*wake)(struct transfer *transfer); /* ends either of those, from another thread */
    void (*release)(struct transfer *transfer);
};

MUST_USE bool transfer_open_own(const struct link_target *target, struct transfer **out,
                                struct err *err);
MUST_USE bool transfer_open_remote(const struct link_target *target, struct transfer **out,
                                   struct err *err);
