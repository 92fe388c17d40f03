#include "broker/retention.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/log.h"
#include "store/proof.h"

#define PERIOD_MS HOUR_MS
#define LOOK_MS SECOND_MS /* poll does not count the time that a machine sleeps */

struct retention {
    struct store *store;
    int64_t keep_ms;
    int stop[2]; /* shutting the second end stops the thread */
    pthread_t thread;
};

static bool stops_within(const struct retention *retention, int64_t wait_ms)
{
    struct pollfd stop = { .fd = retention->stop[0], .events = POLLIN };

    return poll(&stop, 1, (int)wait_ms) > 0;
}

static void prune(const struct retention *retention)
{
    static const struct store_actor actor = { "locum", "audit.retention" };
    struct audit_pruning pruning = { .before_ms = clock_wall_ms() - retention->keep_ms };
    struct err err;

    while (!pruning.is_done && !stops_within(retention, 0)) {
        if (!store_audit_prune(retention->store, &pruning, &actor, &err)) {
            log_failure(LOG_WARNING, "cannot prune the audit log", &err);
            break;
        }
    }
    if (pruning.events > 0)
        log_line(LOG_INFO, "pruned %" PRId64 " audit events", pruning.events);
}

static void *run(void *argument)
{
    const struct retention *retention = argument;
    int64_t due_ms = clock_steady_ms();

    do {
        if (clock_steady_ms() >= due_ms) {
            due_ms = clock_steady_ms() + PERIOD_MS;
            prune(retention);
        }
    } while (!stops_within(retention, LOOK_MS));
    return NULL;
}

static void release(struct retention *retention)
{
    fd_close(&retention->stop[0]);
    fd_close(&retention->stop[1]);
    free(retention);
}

bool retention_start(struct store *store, int64_t keep_ms, struct retention **out, struct err *err)
{
    *out = NULL;
    if (keep_ms == 0)
        return true;

    struct retention *retention = malloc(sizeof(*retention));
    if (!retention)
        return fail_memory(err);
    *retention = (struct retention){ .store = store, .keep_ms = keep_ms, .stop = { -1, -1 } };
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, retention->stop) != 0 ||
        pthread_create(&retention->thread, NULL, run, retention) != 0) {
        release(retention);
        return fail(err, &ERR_INTERNAL, "cannot start a thread");
    }
    *out = retention;
    return true;
}

void retention_stop(struct retention **retention)
{
    if (!*retention)
        return;
    shutdown((*retention)->stop[1], SHUT_WR);
    pthread_join((*retention)->thread, NULL);
    release(*retention);
    *retention = NULL;
}
