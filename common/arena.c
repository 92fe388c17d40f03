#include "common/arena.h"

#include <sodium.h>
#include <stdalign.h>

#include "common/locked.h"
#include "common/spares.h"

#define BLOCK_SIZE (2 * KIB)
#define KEPT_BLOCK_MAX (8 * KIB)
#define ALLOCATION_MAX (64 * MIB)

/* Bytes past `used` are always zero. */
struct arena_block {
    struct arena_block *older;
    size_t used, size;
    alignas(max_align_t) uint8_t bytes[];
};

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t len = 0;
    if (__builtin_mul_overflow(count, size, &len) || len > ALLOCATION_MAX)
        return NULL;
    len = (len + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);

    struct arena_block *block = arena->blocks;
    if (!block || len > block->size - block->used) {
        /* Doubling lets a reused arena settle on one block. */
        size_t wanted = block ? size_min(block->size * 2, KEPT_BLOCK_MAX) : BLOCK_SIZE;
        wanted = size_max(wanted, len);
        block = (arena->is_locked ? locked_take : spare_take)(sizeof(*block) + wanted);
        if (!block)
            return NULL;
        block->size = wanted;
        block->older = arena->blocks;
        arena->blocks = block;
    }
    block->used += len;
    return block->bytes + block->used - len;
}

char *arena_string(struct arena *arena, struct slice text)
{
    char *copy = text.len < ALLOCATION_MAX ? arena_alloc(arena, text.len + 1, 1) : NULL;
    if (copy && text.len)
        memcpy(copy, text.ptr, text.len);
    return copy;
}

bool arena_keep(struct arena *arena, struct slice *bytes)
{
    const char *copy = arena_string(arena, *bytes);
    if (!copy)
        return false;
    *bytes = slice_make(copy, bytes->len);
    return true;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->older;
        if (arena->is_locked)
            locked_give(block, sizeof(*block) + block->size);
        else
            spare_give(block, sizeof(*block) + block->size, sizeof(*block) + block->used);
    }
}

void arena_reset(struct arena *arena)
{
    struct arena_block *kept = arena->blocks;
    if (!kept || kept->size > KEPT_BLOCK_MAX) {
        arena_free(arena);
        return;
    }
    arena->blocks = kept->older;
    arena_free(arena);
    sodium_memzero(kept->bytes, kept->used);
    kept->used = 0;
    kept->older = NULL;
    arena->blocks = kept;
}
