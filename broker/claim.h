/* broker/claim.h: taking what only one broker can have: its folders. */
#pragma once
#include "common/paths.h"
#include "common/port.h"

/* Both are held until they are closed. */
struct claim {
    int run_lock, data_lock;
};

#define CLAIM_NONE ((struct claim){ -1, -1 })

/* Waits a while for a broker that is starting or stopping. ERR_CONFLICT means that one runs. */
MUST_USE bool claim_folders(const struct paths *paths, struct claim *out, struct err *err);
void claim_release(struct claim *claim);

/* False once the lock's file was removed, as when a logout clears the runtime folder. */
bool claim_is_intact(const struct claim *claim);
