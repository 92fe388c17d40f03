#include "common/spares.h"

#include <stdlib.h>
#include <string.h>

#include "common/instrumented.h"

#define STEP 64 /* between one shelf's size and the next */

/* The rest of the block is zero. */
struct spare {
    struct spare *next;
};

struct shelf {
    struct spare *first;
    bool was_wanted;
};

struct spares {
    struct shelf shelves[SPARE_MAX_SIZE / STEP + 1];
    size_t size;
};

static _Thread_local struct spares *own;

/* Every thread rounds, since a block may be given by another than took it. */
static size_t rounded(size_t size)
{
    if (size > SPARE_MAX_SIZE || CHECKS_ADDRESSES)
        return size;
    return size_max((size + STEP - 1) / STEP, 1) * STEP;
}

static struct shelf *shelf_for(size_t size)
{
    return own && size <= SPARE_MAX_SIZE ? &own->shelves[size / STEP] : NULL;
}

static void *take_first(struct shelf *shelf, size_t size)
{
    struct spare *spare = shelf->first;

    shelf->first = spare->next;
    spare->next = NULL;
    own->size -= size;
    return spare;
}

void *spare_take(size_t size)
{
    size = rounded(size);
    struct shelf *shelf = shelf_for(size);

    if (shelf)
        shelf->was_wanted = true;
    return shelf && shelf->first ? take_first(shelf, size) : calloc(1, size);
}

void spare_give(void *block, size_t size, size_t used)
{
    if (!block)
        return;
    explicit_bzero(block, used);
    size = rounded(size);

    struct shelf *shelf = shelf_for(size);
    if (!shelf || own->size + size > SPARES_MAX_SIZE) {
        free(block);
        return;
    }
    struct spare *spare = block;
    spare->next = shelf->first;
    shelf->first = spare;
    own->size += size;
}

void spares_trim(void)
{
    for (size_t size = STEP; own && size <= SPARE_MAX_SIZE; size += STEP) {
        struct shelf *shelf = shelf_for(size);

        while (!shelf->was_wanted && shelf->first)
            free(take_first(shelf, size));
        shelf->was_wanted = false;
    }
}

/* Without memory for the shelves, the thread only runs slower. */
void spares_start(void)
{
    if (!own && !CHECKS_ADDRESSES)
        own = calloc(1, sizeof(*own));
}

void spares_stop(void)
{
    spares_trim(); /* after which no size is wanted */
    spares_trim();
    free(own);
    own = NULL;
}

size_t spares_size(void)
{
    return own ? own->size : 0;
}
