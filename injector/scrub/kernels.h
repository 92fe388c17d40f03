/* injector/scrub/kernels.h: the loops that see every byte of a response, written for each kind of
 * processor. All kinds give the same results. None is given a secret, other than as a hash. */
#pragma once
#include "common/slice.h"

static inline bool ends_line(uint8_t c)
{
    return c == '\n' || c == '\r';
}

/* Laid out for a vector's table look-up: bit c / 16 of row c % 16. */
struct ascii_set {
    uint8_t rows[16];
};

static inline void ascii_set_add(struct ascii_set *set, uint8_t c)
{
    set->rows[c % 16] |= (uint8_t)(1 << c / 16);
}

static inline bool ascii_set_has(const struct ascii_set *set, uint8_t c)
{
    return set->rows[c % 16] >> c / 16 & 1;
}

#define WORD_FILTER_BITS 15

/* Passes the words that were added to it, and a few others. */
struct word_filter {
    uint64_t multiplier; /* odd, and random so that nobody can aim at the filter */
    uint32_t bits[(1 << WORD_FILTER_BITS) / 32];
};

static inline size_t word_filter_bit(const struct word_filter *filter, uint64_t word)
{
    return (size_t)(word * filter->multiplier >> (64 - WORD_FILTER_BITS));
}

static inline void word_filter_add(struct word_filter *filter, uint64_t word)
{
    size_t bit = word_filter_bit(filter, word);
    filter->bits[bit / 32] |= UINT32_C(1) << bit % 32;
}

static inline bool word_filter_passes(const struct word_filter *filter, uint64_t word)
{
    size_t bit = word_filter_bit(filter, word);
    return filter->bits[bit / 32] >> bit % 32 & 1;
}

/* Each returns the offset of the first thing that it looks for, or text.len. */
struct kernels {
    const char *name;
    /* A whole word, at a multiple of eight, that passes the filter. */
    size_t (*find_word)(struct slice text, const struct word_filter *filter);
    /* Follows JSON's strings, keeping *in_string, up to a byte that needs a closer look:
     * - a quote that opens a string, if one of initials or the text's end comes next;
     * - a line end inside a string;
     * - a backslash outside any, or one whose escape the text's end cuts off. */
    size_t (*find_in_json)(struct slice text, const struct ascii_set *initials, bool *in_string);
};

extern const struct kernels portable_kernels;

/* NULL unless this processor has the instructions. */
const struct kernels *avx512_kernels(void);
const struct kernels *avx2_kernels(void);
const struct kernels *neon_kernels(void);

/* One of those four. */
const struct kernels *fastest_kernels(void);
