/* injector/limits/turns.h: a queue in which parties take turns, so that one's long line delays
 * another by a single item. A party is any address, and is never read. One thread at a time. */
#pragma once
#include "common/list.h"
#include "common/map.h"

#define TURNS_MAX_LINE 4096

struct turns {
    struct map lines; /* by party */
    struct list order;
};

void turns_init(struct turns *turns);
/* Once it is empty. */
void turns_free(struct turns *turns);

/* False without memory, or if the party has TURNS_MAX_LINE waiting. */
MUST_USE bool turns_add(struct turns *turns, const void *party, struct list *item);

/* NULL if it is empty. */
struct list *turns_take(struct turns *turns);
