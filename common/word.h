/* common/word.h: looking at eight bytes of text at once.
 *
 * A test sets the top bit of each byte that is of its kind. Only the first such byte is sure: a
 * carry out of it may set the bits of those after. */
#pragma once
#include <endian.h>

#include "common/slice.h"

#define WORD_SIZE sizeof(uint64_t)
#define EVERY_BYTE(c) (UINT64_C(0x0101010101010101) * (c))

/* The first byte is the lowest. */
static inline uint64_t word_load(const uint8_t *bytes)
{
    uint64_t word = 0;

    memcpy(&word, bytes, sizeof(word));
    return le64toh(word);
}

/* limit is at most 0x80. */
static inline uint64_t word_bytes_below(uint64_t word, uint8_t limit)
{
    return (word - EVERY_BYTE(limit)) & ~word & EVERY_BYTE(0x80);
}

static inline uint64_t word_bytes_equal(uint64_t word, uint8_t c)
{
    return word_bytes_below(word ^ EVERY_BYTE(c), 1);
}

static inline uint64_t word_bytes_unprintable(uint64_t word)
{
    return ((word - EVERY_BYTE(' ')) | (word + EVERY_BYTE(1)) | word) & EVERY_BYTE(0x80);
}
