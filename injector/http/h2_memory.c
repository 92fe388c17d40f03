/* nghttp2 allocates for every frame and stream, and its copies of fields hold credentials. Spare
 * blocks are quick to get, and are wiped. */
#include <stdalign.h>

#include "common/spares.h"
#include "injector/http/h2_session.h"

/* nghttp2 does not say how much it frees. */
struct sized_block {
    size_t size; /* of bytes */
    alignas(max_align_t) uint8_t bytes[];
};

static void *take(size_t size, void *context)
{
    struct sized_block *block = size < SIZE_MAX / 2 ? spare_take(sizeof(*block) + size) : NULL;

    (void)context;
    if (!block)
        return NULL;
    block->size = size;
    return block->bytes;
}

static void give(void *bytes, void *context)
{
    (void)context;
    if (!bytes)
        return;

    struct sized_block *block = CONTAINER_OF(bytes, struct sized_block, bytes);
    spare_give(block, sizeof(*block) + block->size, sizeof(*block) + block->size);
}

static void *take_array(size_t count, size_t size, void *context)
{
    return __builtin_mul_overflow(count, size, &size) ? NULL : take(size, context);
}

static void *resize(void *old, size_t size, void *context)
{
    void *bytes = take(size, context);

    if (bytes && old) {
        memcpy(bytes, old, size_min(size, CONTAINER_OF(old, struct sized_block, bytes)->size));
        give(old, context);
    }
    return bytes;
}

nghttp2_mem h2_memory(void)
{
    return (nghttp2_mem){ .malloc = take, .free = give, .calloc = take_array, .realloc = resize };
}
