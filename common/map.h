/* common/map.h: a hash table from bytes to pointers, keyed at random so that hostile keys
 * cannot be made to collide. It copies and later wipes its keys; values stay the caller's. */
#pragma once
#include "common/slice.h"

/* Zeroed, it is empty. */
struct map {
    struct map_entry **buckets;
    size_t bucket_count, count;
    uint8_t seed[16];
};

void *map_get(const struct map *map, struct slice key);

/* key must not be there yet. */
MUST_USE bool map_add(struct map *map, struct slice key, void *value);

/* Returns the value, or NULL. */
void *map_remove(struct map *map, struct slice key);

/* release may be NULL. */
void map_free(struct map *map, void (*release)(void *value));
