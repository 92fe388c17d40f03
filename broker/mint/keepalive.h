/* broker/mint/keepalive.h: renews a claim to mint, so that only a lost broker's runs out. */
#pragma once
#include "common/chore.h"
#include "common/clock.h"
#include "store/store.h"

#define MINT_CLAIM_MS (15 * SECOND_MS)

/* Zeroed, it is stopped. */
struct keepalive {
    struct store *store;
    const char *secret_id, *holder;
    struct chore chore;
};

/* Borrows all until it is stopped. A store that is not shared needs none, and gets none. */
MUST_USE bool keepalive_start(struct keepalive *keepalive, struct store *store,
                              const char *secret_id, const char *holder, struct err *err);
void keepalive_stop(struct keepalive *keepalive);
