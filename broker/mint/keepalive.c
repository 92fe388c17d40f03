#include "broker/mint/keepalive.h"

#include "store/minted.h"

#define RENEW_EVERY_MS SECOND_MS

static bool renew(void *context, struct err *err)
{
    const struct keepalive *keepalive = context;
    OWNED(store_end) struct store_txn *txn = NULL;

    return store_write(keepalive->store, &txn, err) &&
           store_mint_renew(txn, keepalive->secret_id, keepalive->holder,
                            clock_wall_ms() + MINT_CLAIM_MS, err) &&
           store_commit(&txn, err);
}

bool keepalive_start(struct keepalive *keepalive, struct store *store, const char *secret_id,
                     const char *holder, struct err *err)
{
    const struct chore_job job = { renew, keepalive, RENEW_EVERY_MS,
                                   .complaint = "cannot renew a claim to mint" };

    *keepalive = (struct keepalive){ .store = store, .secret_id = secret_id, .holder = holder };
    return !store_is_shared(store) || chore_start(&keepalive->chore, &job, err);
}

void keepalive_stop(struct keepalive *keepalive)
{
    chore_stop(&keepalive->chore);
}
