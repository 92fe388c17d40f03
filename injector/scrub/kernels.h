/* injector/scrub/kernels.h: the loops that see every byte of a response, written for each kind of
 * processor. All kinds give the same results. */
#pragma once
#include "injector/scrub/window_set.h"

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

/* Each returns the offset of the first thing that it looks for, or text.len. */
struct kernels {
    const char *name;
    /* A whole window of WINDOW_MAX_LEN, at a multiple of eight, that the set has. */
    size_t (*find_window)(struct slice text, const struct window_set *set);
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
