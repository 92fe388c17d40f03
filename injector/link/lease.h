/* injector/link/lease.h: the thread that keeps the injector's right to use what it has cached,
 * hears of revocations, and renews the intermediate certificate. See docs/link.md. */
#pragma once
#include "injector/canary/canaries.h"
#include "injector/link/catalog.h"
#include "injector/link/shipper.h"
#include "injector/net/authority.h"

/* Lasts for the call that it is given to. */
struct news {
    int64_t counter;
    bool reset;
    const json_t *changes;           /* [{id, ended}] */
    const struct catalog *catalog;   /* lasts until the next news */
    const struct canaries *canaries; /* likewise; NULL if there are none */
};

struct lease_setup {
    const struct link_target *target;
    struct authority *authority;
    struct shipper *shipper;
    /* Returns once every thread has acted on it. */
    void (*spread)(void *context, const struct news *news);
    void *context;
};

struct lease;

/* Caller owns *out, which is not held yet. */
MUST_USE bool lease_make(const struct lease_setup *setup, struct lease **out, struct err *err);

/* Keeps it, on a thread. A broker's own injector holds it on return. A remote one has only an
 * empty catalog, and tries its brokers for as long as it takes. */
MUST_USE bool lease_start(struct lease *lease, struct err *err);

/* Any thread. now_ms is steady time. */
bool lease_is_held(const struct lease *lease, int64_t now_ms);
bool lease_was_ever_held(const struct lease *lease);

/* After this there is no more news. */
void lease_stop(struct lease *lease);

/* After lease_stop, once no request is open: revocations then need not wait for this injector. */
void lease_give_up(struct lease *lease);

void lease_free(struct lease **lease);
