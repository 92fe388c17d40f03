/* injector/link/grants.h: the cache of grants. One to a thread, so a request that finds its grant
 * here takes no lock, makes no call and parses nothing. */
#pragma once
#include "injector/link/calls.h"
#include "injector/link/grant.h"
#include "injector/link/lease.h"

#define GRANTS_MAX 250000 /* in one thread */

struct grants {
    struct loop *loop;
    struct link_lanes *lanes;
    struct map by_credential, facts;
    int64_t counter;     /* of the latest news */
    struct list settled; /* all that are not pending, the longest since a look first */
    size_t limit;        /* past it, each answer evicts one */
};

void grants_init(struct grants *grants, struct loop *loop, struct link_lanes *lanes);
void grants_free(struct grants *grants);

/* The grant, which the caller releases; NULL if the injector is overloaded. If it is pending, give
 * it a task with grant_await. party is in whose turn the broker is asked, if it has to be. */
MUST_USE struct grant *grants_get(struct grants *grants, struct slice credential,
                                  const void *party);

/* An answer that is at hand, borrowed until the loop turns; or NULL. It may be stale. */
const struct grant *grants_peek(const struct grants *grants, struct slice credential);

void grants_apply(struct grants *grants, const struct news *news);

/* Call often. It looks at each grant every few seconds, and drops what is stale or unused, and with
 * that the values in it. */
void grants_tidy(struct grants *grants);
