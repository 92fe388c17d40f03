#include "broker/mint/keepalive.h"

#include <errno.h>

#include "common/log.h"
#include "store/minted.h"

#define RENEW_EVERY_MS SECOND_MS

static bool renew(const struct keepalive *keepalive, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    return store_write(keepalive->store, &txn, err) &&
           store_mint_renew(txn, keepalive->secret_id, keepalive->holder,
                            clock_wall_ms() + MINT_CLAIM_MS, err) &&
           store_commit(&txn, err);
}

/* False once it is time to stop. */
static bool rest(struct keepalive *keepalive)
{
    int64_t until_ms = clock_steady_ms() + RENEW_EVERY_MS;

    condvar_lock(&keepalive->state);
    while (!keepalive->stopping && condvar_wait(&keepalive->state, until_ms))
        continue;
    bool goes_on = !keepalive->stopping;
    condvar_unlock(&keepalive->state);
    return goes_on;
}

static void *run(void *argument)
{
    struct keepalive *keepalive = argument;
    bool failing = false;
    struct err err;

    while (rest(keepalive)) {
        bool ok = renew(keepalive, &err);

        if (!ok && !failing)
            log_failure(LOG_WARNING, "cannot renew a claim to mint", &err);
        failing = !ok;
    }
    return NULL;
}

bool keepalive_start(struct keepalive *keepalive, struct store *store, const char *secret_id,
                     const char *holder, struct err *err)
{
    *keepalive = (struct keepalive){ store, secret_id, holder, .state = CONDVAR_INIT };
    if (!store_is_shared(store))
        return true;

    int code = pthread_create(&keepalive->thread, NULL, run, keepalive);
    keepalive->running = code == 0;
    errno = code;
    return keepalive->running || fail_errno(err, "cannot start a thread");
}

void keepalive_stop(struct keepalive *keepalive)
{
    if (!keepalive->running)
        return;
    condvar_lock(&keepalive->state);
    keepalive->stopping = true;
    condvar_wake_all(&keepalive->state);
    condvar_unlock(&keepalive->state);
    pthread_join(keepalive->thread, NULL);
    keepalive->running = false;
}
