/* injector/scrub/kernels_blocks.h: what the vector kernels share. They turn a block of 64 bytes
 * into words with a bit for each byte, the first byte lowest, and the rest is arithmetic.
 *
 * It is all inlined, so that it is compiled with each kernel's own instructions. */
#pragma once
#include "injector/scrub/kernels.h"

#define BLOCK_SIZE 64
/* What the windows that begin in a block cover. */
#define BLOCK_WINDOWS_LEN (BLOCK_SIZE - WORD_SIZE + WINDOW_MAX_LEN)
#define INLINED static inline __attribute__((always_inline))

typedef uint64_t bits_equal_to(const uint8_t *block, uint8_t one, uint8_t other);
typedef uint64_t bits_within(const uint8_t *block, const struct ascii_set *set);

INLINED size_t lowest_bit(uint64_t bits)
{
    return (size_t)__builtin_ctzll(bits);
}

/* The backslashes that are not themselves escaped. */
INLINED uint64_t escape_starts(uint64_t backslashes)
{
    uint64_t starts = 0;

    while (backslashes) {
        uint64_t first = backslashes & -backslashes;
        starts |= first;
        backslashes &= ~(first | first << 1);
    }
    return starts;
}

/* Sets each bit that has an odd number of set bits at or below it. */
INLINED uint64_t running_parity(uint64_t bits)
{
    bits ^= bits << 1;
    bits ^= bits << 2;
    bits ^= bits << 4;
    bits ^= bits << 8;
    bits ^= bits << 16;
    return bits ^ bits << 32;
}

INLINED size_t find_in_json_by_blocks(struct slice text, const struct ascii_set *initials,
                                      bool *in_string, bits_equal_to *equal, bits_within *within)
{
    uint64_t began_inside = *in_string ? UINT64_MAX : 0;
    size_t at = 0;

    /* The byte after the block is read too, as it may be an initial. */
    while (text.len - at > BLOCK_SIZE) {
        const uint8_t *block = text.ptr + at;
        uint64_t escapes = escape_starts(equal(block, '\\', '\\'));
        uint64_t quotes = equal(block, '"', '"') & ~(escapes << 1);
        uint64_t inside = running_parity(quotes) ^ began_inside; /* once each byte has been read */
        uint64_t found = (inside & quotes & within(block + 1, initials)) |
                         (inside & equal(block, '\n', '\r')) | (~inside & escapes);

        if (found) {
            *in_string = (inside ^ quotes) >> lowest_bit(found) & 1;
            return at + lowest_bit(found);
        }
        began_inside = -(inside >> (BLOCK_SIZE - 1));
        at += BLOCK_SIZE;
        /* An escape that the block's end cuts off is read again, whole. */
        if (escapes >> (BLOCK_SIZE - 1))
            at--;
    }
    *in_string = began_inside;
    return at + portable_kernels.find_in_json(slice_skip(text, at), initials, in_string);
}
