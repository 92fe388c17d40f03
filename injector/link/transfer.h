/* injector/link/transfer.h: one HTTP exchange with one broker, for client.c alone. */
#pragma once
#include "injector/link/client.h"

/* It keeps its connection for the next exchange. */
struct transfer;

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
