#include "injector/scrub/kernels_blocks.h"

#if defined(__AARCH64EL__) && defined(__ARM_NEON)
#include <arm_neon.h>

INLINED uint8x16_t powers_of_two(void)
{
    return vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
}

/* Each byte is all ones or all zeros. */
INLINED uint64_t to_bits(uint8x16_t a, uint8x16_t b, uint8x16_t c, uint8x16_t d)
{
    uint8x16_t powers = powers_of_two();
    uint8x16_t sums = vpaddq_u8(vpaddq_u8(vandq_u8(a, powers), vandq_u8(b, powers)),
                                vpaddq_u8(vandq_u8(c, powers), vandq_u8(d, powers)));

    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}

INLINED uint8x16_t quarter_equal(const uint8_t *quarter, uint8_t one, uint8_t other)
{
    uint8x16_t bytes = vld1q_u8(quarter);

    return vorrq_u8(vceqq_u8(bytes, vdupq_n_u8(one)), vceqq_u8(bytes, vdupq_n_u8(other)));
}

INLINED uint64_t equal(const uint8_t *block, uint8_t one, uint8_t other)
{
    return to_bits(quarter_equal(block, one, other), quarter_equal(block + 16, one, other),
                   quarter_equal(block + 32, one, other), quarter_equal(block + 48, one, other));
}

/* A look-up gives 0 for an index past the table, so what is not ASCII gets an empty row. */
INLINED uint8x16_t quarter_within(const uint8_t *quarter, const struct ascii_set *set)
{
    uint8x16_t bytes = vld1q_u8(quarter);
    uint8x16_t rows = vqtbl1q_u8(vld1q_u8(set->rows), vandq_u8(bytes, vdupq_n_u8(0x8F)));

    return vtstq_u8(rows, vqtbl1q_u8(powers_of_two(), vshrq_n_u8(bytes, 4)));
}

INLINED uint64_t within(const uint8_t *block, const struct ascii_set *set)
{
    return to_bits(quarter_within(block, set), quarter_within(block + 16, set),
                   quarter_within(block + 32, set), quarter_within(block + 48, set));
}

static size_t find_in_json(struct slice text, const struct ascii_set *initials, bool *in_string)
{
    return find_in_json_by_blocks(text, initials, in_string, equal, within);
}

/* NEON cannot gather from a table of the set's size. */
static size_t find_window(struct slice text, const struct window_set *set)
{
    return portable_kernels.find_window(text, set);
}

const struct kernels *neon_kernels(void)
{
    static const struct kernels kernels = { "NEON", find_window, find_in_json };

    return &kernels;
}

#else

const struct kernels *neon_kernels(void)
{
    return NULL;
}

#endif
