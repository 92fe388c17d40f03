/* broker/lease.h: granting leases to injectors, and waiting on them. See docs/link.md.
 * Any thread may call these, but none that is inside a store transaction. */
#pragma once
#include <sys/types.h>

#include "broker/roll.h"
#include "common/config.h"
#include "common/json.h"

#define LINK_KEY_LEN 64
#define LEASE_PROBLEM_SIZE INJECTOR_PROBLEM_SIZE

struct lease;

/* store is borrowed for good. Caller owns *out whatever the result. */
MUST_USE bool lease_create(struct store *store, const struct config *config, struct lease **out,
                           struct err *err);
void lease_free(struct lease **lease);

/* For the supervisor. Its injector's key works from lease_admit until lease_dismiss. */
void lease_admit(struct lease *lease, char key[LINK_KEY_LEN + 1]);
void lease_set_pid(struct lease *lease, pid_t pid);
void lease_dismiss(struct lease *lease, const char *why);

/* For the link. If key is that of the broker's own injector, fills in its id. */
bool lease_admits(struct lease *lease, struct slice key, struct injector_id *id);

/* Takes a report, waits briefly for news, and gives the answer. Caller owns *out. */
MUST_USE bool lease_renew(struct lease *lease, const struct roll_report *report, json_t **out,
                          struct err *err);

/* A remote injector has stopped serving for good. */
MUST_USE bool lease_leave(struct lease *lease, const struct injector_id *id, struct err *err);

/* Commits, and returns once no injector can act on what the store held before. */
MUST_USE bool lease_commit(struct lease *lease, struct store_txn **txn, struct err *err);

/* The same wait, for a change that has been committed at counter. */
void lease_settle(struct lease *lease, int64_t counter);

/* Tells the injectors of that change at once, but does not wait for them. */
void lease_announce(struct lease *lease, int64_t counter);

/* Has the renewals that are waiting for news answer now. */
void lease_wake(struct lease *lease);

/* Has the injectors deliver their finished records. False if any did not do so in time. */
MUST_USE bool lease_flush(struct lease *lease);

struct lease_status {
    /* Of the broker's own injector. */
    pid_t pid; /* 0 if none runs */
    bool held;
    uint64_t asks;                    /* how often it has asked for a lease, granted or not */
    char problem[LEASE_PROBLEM_SIZE]; /* empty if it can serve, or there is to be none */

    /* Of all the store's injectors, as last read. */
    size_t injectors;
    size_t behind;        /* yet to confirm the last change */
    int64_t silent_below; /* a row whose `flushed` is lower has missed a flush */
};

/* Never waits for the store. */
void lease_status(struct lease *lease, struct lease_status *out);
