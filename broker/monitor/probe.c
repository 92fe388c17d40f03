#include "broker/monitor/probe.h"

#include "broker/ca.h"
#include "common/log.h"
#include "common/x509.h"
#include "store/approvals.h"

/* Under the second that Kubernetes gives a probe. */
#define PATIENCE_MS 800
#define MAX_APPROVALS_COUNTED 10000

static bool survey(struct store_txn *txn, struct probe_result *result, struct err *err)
{
    const struct approval_filter pending = { .state = APPROVAL_PENDING,
                                             .limit = MAX_APPROVALS_COUNTED };
    OWNED(json_release) json_t *approvals = NULL;
    OWNED(ca_state_free) struct ca_state ca = CA_STATE_INIT;
    char next[STORE_CURSOR_SIZE];

    if (!store_approval_list(txn, &pending, &approvals, next, err) || !ca_read(txn, &ca, err))
        return false;
    result->approvals_pending = json_array_size(approvals);
    result->root_expires_at_ms = cert_pem_expiry(buf_slice(&ca.bundle));
    return true;
}

static void *take_reading(void *argument)
{
    struct probe *probe = argument;
    struct store_txn *txn = NULL;
    struct probe_result result = { 0 };
    struct err err;

    result.ok =
        store_read(probe->store, &txn, &err) && (!probe->surveys || survey(txn, &result, &err));
    store_end(&txn);
    if (!result.ok && !probe->was_failing)
        log_failure(LOG_WARNING, "a check of the store failed", &err);
    probe->was_failing = !result.ok;

    condvar_lock(&probe->state);
    probe->latest = result;
    probe->readings++;
    probe->is_running = false;
    condvar_wake_all(&probe->state);
    condvar_unlock(&probe->state);
    return NULL;
}

static void start_reading(struct probe *probe)
{
    if (probe->has_thread)
        pthread_join(probe->thread, NULL);
    probe->began_ms = clock_steady_ms();
    probe->has_thread = pthread_create(&probe->thread, NULL, take_reading, probe) == 0;
    probe->is_running = probe->has_thread;
}

struct probe_result probe_ask(struct probe *probe)
{
    condvar_lock(&probe->state);
    if (!probe->is_running)
        start_reading(probe);

    const uint64_t before = probe->readings;
    const int64_t deadline_ms = probe->began_ms + PATIENCE_MS;
    while (probe->is_running && probe->readings == before &&
           condvar_wait(&probe->state, deadline_ms))
        continue;

    struct probe_result result =
        probe->readings != before ? probe->latest : (struct probe_result){ 0 };
    condvar_unlock(&probe->state);
    return result;
}

void probe_init(struct probe *probe, struct store *store, bool surveys)
{
    *probe = (struct probe){ .store = store, .surveys = surveys, .state = CONDVAR_INIT };
}

void probe_free(struct probe *probe)
{
    if (probe->has_thread)
        pthread_join(probe->thread, NULL);
}
