#include "common/locked.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "common/instrumented.h"
#include "common/safeguards.h"

static void lock(void *block, size_t size)
{
    if (mlock(block, size) != 0)
        safeguard_note_lack(SAFEGUARD_LOCKED_MEMORY, strerror(errno));
}

void *locked_take(size_t size)
{
    if (IS_INSTRUMENTED) /* so that leaks and overruns are seen */
        return calloc(1, size);

    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return NULL;
    lock(block, size);
    return block;
}

void *locked_take_guarded(size_t size)
{
    void *block = sodium_malloc(size);

    if (block && !IS_INSTRUMENTED)
        lock(block, size); /* libsodium has tried, but does not say if it failed */
    return block;
}

void locked_give(void *block, size_t size)
{
    if (!block)
        return;
    explicit_bzero(block, size);
    if (IS_INSTRUMENTED)
        free(block);
    else
        munmap(block, size);
}
