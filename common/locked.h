/* common/locked.h: memory that is kept out of swap, for secrets that are held a while. It comes in
 * whole pages. Past the process's limit it is still given, but not locked, and common/safeguards.h
 * is told. Any thread. */
#pragma once
#include "common/base.h"

/* Zeroed, or NULL. */
MUST_USE void *locked_take(size_t size);

/* Wipes and releases it. size is what it was taken with. block may be NULL. */
void locked_give(void *block, size_t size);

/* For the store's keys: between guard pages, and not zeroed. NULL, or for sodium_free(). */
MUST_USE void *locked_take_guarded(size_t size);
