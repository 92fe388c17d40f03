/* broker/monitor/probe.h: reading the store without waiting long for one that hangs. Any thread.
 *
 * Each reading has a thread of its own. Those who ask while one is under way share it, so callers
 * with no key can keep no more than one transaction open. */
#pragma once
#include "broker/condvar.h"
#include "store/store.h"

struct probe {
    struct store *store;
    bool surveys; /* false: it only begins a transaction */

    struct condvar state;
    pthread_t thread;
    bool has_thread, is_running, was_failing;
    int64_t began_ms;
    uint64_t readings;
    struct probe_result {
        bool ok;
        size_t approvals_pending;
        int64_t root_expires_at_ms;
    } latest;
};

/* Borrows store. */
void probe_init(struct probe *probe, struct store *store, bool surveys);

/* Not ok if the store failed, or has taken most of a second. */
struct probe_result probe_ask(struct probe *probe);

/* Nobody may be asking. Waits for a reading that is under way. */
void probe_free(struct probe *probe);
