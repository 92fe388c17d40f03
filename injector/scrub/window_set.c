#include "injector/scrub/window_set.h"

#include <sodium.h>

/* Of random multipliers, one in 100 suits a full set. */
#define MAX_DRAWS 8192

static bool place_all(struct window_set *set, const uint64_t *folds, size_t count)
{
    /* An empty slot holds a print that belongs in another. */
    memset(set->prints, 0, sizeof(set->prints));
    set->prints[0] = UINT32_MAX;

    for (size_t i = 0; i < count; i++) {
        uint32_t print = window_print(set, folds[i]);
        uint32_t *held = &set->prints[window_slot(print)];

        if (window_slot(*held) == window_slot(print) && *held != print)
            return false;
        *held = print;
    }
    return true;
}

bool window_set_fill(struct window_set *set, const uint64_t *folds, size_t count)
{
    for (size_t draw = 0; draw < MAX_DRAWS; draw++) {
        randombytes_buf(&set->multiplier, sizeof(set->multiplier));
        set->multiplier |= 1;
        if (place_all(set, folds, count))
            return true;
    }
    return false;
}
