/* common/spares.h: small blocks of memory, wiped and kept by the thread that released them, so that
 * a steady flow of requests asks the allocator for nothing. */
#pragma once
#include "common/base.h"

#define SPARE_MAX_SIZE (20 * KIB)
#define SPARES_MAX_SIZE MIB /* that one thread keeps */

/* Zeroed room of any size, or NULL. */
MUST_USE void *spare_take(size_t size);

/* Wipes the first `used` bytes, which must be all that are not zero, and releases the block. size
 * is what it was taken with. Any thread may give it, and it may be NULL. */
void spare_give(void *block, size_t size, size_t used);

/* A thread keeps blocks only between these two calls. Under AddressSanitizer it never does, since
 * that would hide a use after release. */
void spares_start(void);
void spares_stop(void);

/* Frees the blocks of each size that has not been asked for since the last call. */
void spares_trim(void);

/* Of the blocks that this thread keeps. */
size_t spares_size(void);
