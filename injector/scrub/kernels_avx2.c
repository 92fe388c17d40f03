#include "injector/scrub/kernels_blocks.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define HALF (BLOCK_SIZE / 2)

AVX2 INLINED __m256i load(const uint8_t *bytes)
{
    return _mm256_loadu_si256((const __m256i *)bytes);
}

AVX2 INLINED uint64_t top_bits(__m256i first, __m256i second)
{
    return (uint32_t)_mm256_movemask_epi8(first) | (uint64_t)(uint32_t)_mm256_movemask_epi8(second)
                                                       << HALF;
}

AVX2 INLINED __m256i half_equal(__m256i bytes, uint8_t one, uint8_t other)
{
    return _mm256_or_si256(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8((char)one)),
                           _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8((char)other)));
}

AVX2 INLINED uint64_t equal(const uint8_t *block, uint8_t one, uint8_t other)
{
    return top_bits(half_equal(load(block), one, other),
                    half_equal(load(block + HALF), one, other));
}

/* A shuffle gives 0 for an index with its top bit set, so what is not ASCII gets an empty row. */
AVX2 INLINED __m256i half_within(__m256i bytes, const struct ascii_set *set)
{
    __m256i rows = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)set->rows));
    __m256i powers = _mm256_set1_epi64x((long long)0x8040201008040201);
    __m256i columns = _mm256_and_si256(_mm256_srli_epi16(bytes, 4), _mm256_set1_epi8(0x0F));
    __m256i bits = _mm256_shuffle_epi8(powers, columns);

    return _mm256_cmpeq_epi8(_mm256_and_si256(_mm256_shuffle_epi8(rows, bytes), bits), bits);
}

AVX2 INLINED uint64_t within(const uint8_t *block, const struct ascii_set *set)
{
    return top_bits(half_within(load(block), set), half_within(load(block + HALF), set));
}

AVX2 static size_t find_in_json(struct slice text, const struct ascii_set *initials,
                                bool *in_string)
{
    return find_in_json_by_blocks(text, initials, in_string, equal, within);
}

AVX2 INLINED __m256i rotated(const uint8_t *words, int bits)
{
    return _mm256_or_si256(_mm256_slli_epi64(load(words), bits),
                           _mm256_srli_epi64(load(words), 64 - bits));
}

/* Of four windows, each in the low half of a word. The product is put together from those of the
 * halves, which is all AVX2 has. */
AVX2 INLINED __m256i prints_of(const uint8_t *half, uint64_t multiplier)
{
    __m256i folds = _mm256_xor_si256(
        load(half), _mm256_xor_si256(rotated(half + WORD_SIZE, FOLD_MIDDLE_BITS),
                                     rotated(half + 2 * WORD_SIZE, FOLD_LAST_BITS)));
    __m256i low = _mm256_set1_epi64x((long long)(multiplier & UINT32_MAX));
    __m256i high = _mm256_set1_epi64x((long long)(multiplier >> 32));
    __m256i crossed = _mm256_add_epi64(_mm256_mul_epu32(folds, high),
                                       _mm256_mul_epu32(_mm256_srli_epi64(folds, 32), low));

    return _mm256_add_epi64(_mm256_srli_epi64(_mm256_mul_epu32(folds, low), 32), crossed);
}

AVX2 INLINED bool any_window_passes(const uint8_t *block, const struct window_set *set)
{
    __m256i second = _mm256_slli_epi64(prints_of(block + HALF, set->multiplier), 32);
    __m256i prints = _mm256_blend_epi32(prints_of(block, set->multiplier), second, 0xAA);
    __m256i slots = _mm256_srli_epi32(prints, 32 - WINDOW_SET_BITS);
    __m256i held = _mm256_i32gather_epi32((const int *)set->prints, slots, 4);

    return _mm256_movemask_epi8(_mm256_cmpeq_epi32(held, prints)) != 0;
}

AVX2 static size_t find_window(struct slice text, const struct window_set *set)
{
    size_t at = 0;

    while (text.len - at >= BLOCK_WINDOWS_LEN && !any_window_passes(text.ptr + at, set))
        at += BLOCK_SIZE;
    return at + portable_kernels.find_window(slice_skip(text, at), set);
}

const struct kernels *avx2_kernels(void)
{
    static const struct kernels kernels = { "AVX2", find_window, find_in_json };

    return __builtin_cpu_supports("avx2") ? &kernels : NULL;
}

#else

const struct kernels *avx2_kernels(void)
{
    return NULL;
}

#endif
