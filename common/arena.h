/* common/arena.h: many small allocations with one owner, wiped and released together. */
#pragma once
#include "common/slice.h"

/* Zeroed, it is empty. */
struct arena {
    struct arena_block *blocks;
    bool is_locked; /* set while it is empty, for secrets that stay: see common/locked.h */
};

/* Zeroed room for count items, or NULL. */
MUST_USE void *arena_alloc(struct arena *arena, size_t count, size_t size);

/* A terminated copy, or NULL. */
MUST_USE char *arena_string(struct arena *arena, struct slice text);

/* Copies *bytes into the arena and points it at the copy. */
MUST_USE bool arena_keep(struct arena *arena, struct slice *bytes);

/* Wipes everything, and keeps one block for the next use. */
void arena_reset(struct arena *arena);
void arena_free(struct arena *arena);
