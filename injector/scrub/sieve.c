#include "injector/scrub/sieve.h"

#include <sodium.h>

/* Of random multipliers, one in 100 suits a full sieve. */
#define MAX_DRAWS 8192

static bool place_all(struct sieve *sieve, const uint64_t *folds, size_t count)
{
    /* An empty slot holds a print that belongs in another. */
    memset(sieve->prints, 0, sizeof(sieve->prints));
    sieve->prints[0] = UINT32_MAX;

    for (size_t i = 0; i < count; i++) {
        uint32_t print = sieve_print(sieve, folds[i]);
        uint32_t *held = &sieve->prints[sieve_slot(print)];

        if (sieve_slot(*held) == sieve_slot(print) && *held != print)
            return false;
        *held = print;
    }
    return true;
}

bool sieve_fill(struct sieve *sieve, const uint64_t *folds, size_t count)
{
    for (size_t draw = 0; draw < MAX_DRAWS; draw++) {
        randombytes_buf(&sieve->multiplier, sizeof(sieve->multiplier));
        sieve->multiplier |= 1;
        if (place_all(sieve, folds, count))
            return true;
    }
    return false;
}
