/* injector/net/lookups.h: looking names up. A look-up takes one of a few threads, and cannot be
 * stopped; so a party has only so many under way, and its others wait. One to a loop. */
#pragma once
#include "common/map.h"
#include "injector/net/loop.h"
#include "injector/resolver.h"

struct lookups {
    struct loop *loop;
    size_t most_at_once; /* for one party */
    struct map parties;
};

struct name_lookup;

/* found lasts until it returns, and the look-up is gone by then. */
typedef void lookup_answer(void *owner, const struct resolution *found);

/* party is any address, and is never read. on_answer never runs before this returns.
 * NULL without memory. */
MUST_USE struct name_lookup *lookup_start(struct lookups *lookups, const void *party,
                                          const char *host, lookup_answer *on_answer, void *owner);

/* In place of on_answer. Safe to repeat. */
void lookup_cancel(struct name_lookup **lookup);

/* After the loop has ended. */
void lookups_free(struct lookups *lookups);
