/* injector/scrub/window_set.h: telling whether a window of text is one of a few.
 *
 * Every other window takes the same steps to refuse, however like them it is. Only one in 2^25
 * passes by chance, so that timing cannot map the table either. */
#pragma once
#include "common/word.h"

#define WINDOW_MAX_LEN (3 * WORD_SIZE)
#define WINDOW_SET_CAPACITY 96
#define WINDOW_SET_BITS 10

/* These lay the few bits in which hex digits differ beside each other, not over each other. */
#define FOLD_MIDDLE_BITS 20
#define FOLD_LAST_BITS 40

/* As secret as the windows are. */
struct window_set {
    uint64_t multiplier; /* odd, and random so that nobody can aim at it */
    uint32_t prints[1 << WINDOW_SET_BITS];
};

static inline uint64_t rotate_left(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

/* A window of 1 to WINDOW_MAX_LEN bytes as one word. In a shorter one, the three overlap. */
static inline uint64_t window_fold(const uint8_t *window, size_t len)
{
    uint64_t word = 0;

    if (len >= WORD_SIZE)
        return word_load(window) ^
               rotate_left(word_load(window + (len - WORD_SIZE) / 2), FOLD_MIDDLE_BITS) ^
               rotate_left(word_load(window + len - WORD_SIZE), FOLD_LAST_BITS);
    for (size_t i = 0; i < len; i++)
        word = word << 8 | window[i];
    return word;
}

static inline uint32_t window_print(const struct window_set *set, uint64_t fold)
{
    return (uint32_t)(fold * set->multiplier >> 32);
}

static inline size_t window_slot(uint32_t print)
{
    return print >> (32 - WINDOW_SET_BITS);
}

static inline bool window_set_has(const struct window_set *set, uint64_t fold)
{
    uint32_t print = window_print(set, fold);

    return set->prints[window_slot(print)] == print;
}

/* Makes it hold those folds, of which there are at most WINDOW_SET_CAPACITY. It draws multipliers
 * until one gives each a slot of its own, and gives up less than once in 2^60 times. */
MUST_USE bool window_set_fill(struct window_set *set, const uint64_t *folds, size_t count);
