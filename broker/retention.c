#include "broker/retention.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/chore.h"
#include "common/clock.h"
#include "common/log.h"
#include "store/proof.h"

struct retention {
    struct store *store;
    int64_t keep_ms;
    struct chore chore;
};

static bool prune(void *context, struct err *err)
{
    static const struct store_actor actor = { "locum", "audit.retention" };
    struct retention *retention = context;
    struct audit_pruning pruning = { .before_ms = clock_wall_ms() - retention->keep_ms };
    bool ok = true;

    while (ok && !pruning.is_done && !chore_is_stopping(&retention->chore))
        ok = store_audit_prune(retention->store, &pruning, &actor, err);
    if (pruning.events > 0)
        log_line(LOG_INFO, "pruned %" PRId64 " audit events", pruning.events);
    if (pruning.tokens > 0)
        log_line(LOG_INFO, "pruned %" PRId64 " tokens that had ended", pruning.tokens);
    return ok;
}

bool retention_start(struct store *store, int64_t keep_ms, struct retention **out, struct err *err)
{
    *out = NULL;
    if (keep_ms == 0)
        return true;

    struct retention *retention = malloc(sizeof(*retention));
    if (!retention)
        return fail_memory(err);
    *retention = (struct retention){ .store = store, .keep_ms = keep_ms };
    const struct chore_job job = { prune, retention, HOUR_MS, .runs_at_once = true,
                                   .complaint = "cannot prune the audit log" };
    if (!chore_start(&retention->chore, &job, err)) {
        free(retention);
        return false;
    }
    *out = retention;
    return true;
}

void retention_stop(struct retention **retention)
{
    if (!*retention)
        return;
    chore_stop(&(*retention)->chore);
    free(*retention);
    *retention = NULL;
}
