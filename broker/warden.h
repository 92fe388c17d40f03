/* broker/warden.h: a thread that follows the roll of injectors, and forgets those that are gone.
 * Others wait on what it has read, so a database that hangs holds none of them past its deadline.
 */
#pragma once
#include "store/injectors.h"

struct warden;

/* The store's counter or its flush number has moved. Called on the warden's thread. */
typedef void warden_news(void *context);

/* store is borrowed for good. Caller owns *out whatever the result. */
MUST_USE bool warden_start(struct store *store, warden_news *news, void *context,
                           struct warden **out, struct err *err);
void warden_stop(struct warden **handle);

/* Has it read the roll again. */
void warden_wake(struct warden *warden);

/* That injector has just asked this broker for a lease. If it does not ask again, it has either
 * moved or gone, and a roll call tells which. */
void warden_heard(struct warden *warden, const struct injector_id *id);

/* When a lease of that length has ended if it was asked for by now, on the steady clock. */
int64_t warden_lease_end(int64_t lease_ms);

/* Returns once the whole roll has confirmed counter, or at deadline_ms. */
void warden_settle(struct warden *warden, int64_t counter, int64_t deadline_ms);

/* Has the roll deliver its records, without waiting twice for one that is silent. False unless
 * every injector did. */
MUST_USE bool warden_flush(struct warden *warden);

struct warden_view {
    size_t injectors;
    size_t behind;        /* of those: yet to confirm the last change */
    int64_t longest_ms;   /* of all the leases that it has seen */
    int64_t silent_below; /* an injector whose `flushed` is lower has missed a flush */
};

void warden_view(struct warden *warden, struct warden_view *out);
