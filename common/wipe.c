/* A free() and a realloc() that wipe what they release. Being the program's own, they replace the C
 * library's for every library too, and most of those offer no other way to wipe their buffers. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/base.h"
#include "common/instrumented.h"

#if !IS_INSTRUMENTED

typedef void release_function(void *);

/* That of whichever allocator is loaded. Libraries free memory before main() begins, so it is found
 * on first use. If finding it frees something, that is left allocated. */
static release_function *next_free(void)
{
    static release_function *_Atomic found;
    static atomic_flag is_sought = ATOMIC_FLAG_INIT;

    if (!atomic_load(&found) && !atomic_flag_test_and_set(&is_sought))
        atomic_store(&found, (release_function *)dlsym(RTLD_NEXT, "free"));
    return atomic_load(&found);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved */

void free(void *block)
{
    if (!block)
        return;
    explicit_bzero(block, malloc_usable_size(block));

    release_function *release = next_free();
    if (release)
        release(block);
}

void *realloc(void *block, size_t size)
{
    if (!block)
        return malloc(size);
    if (size == 0) {
        free(block);
        return NULL;
    }

    size_t room = malloc_usable_size(block);
    if (size <= room && size >= room / 2)
        return block;

    /* Growing by a quarter at least, so that many small steps do not each copy the whole. */
    void *moved = malloc(size > room ? size_max(size, room + room / 4) : size);
    if (moved) {
        memcpy(moved, block, size_min(size, room));
        free(block);
    }
    return moved;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#endif
