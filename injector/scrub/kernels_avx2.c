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

/* Of four words. The product is put together from those of the halves, which is all AVX2 has. */
AVX2 INLINED __m256i filter_bits(__m256i words, uint64_t multiplier)
{
    __m256i low = _mm256_set1_epi64x((long long)(multiplier & UINT32_MAX));
    __m256i high = _mm256_set1_epi64x((long long)(multiplier >> 32));
    __m256i crossed = _mm256_add_epi64(_mm256_mul_epu32(words, high),
                                       _mm256_mul_epu32(_mm256_srli_epi64(words, 32), low));
    __m256i product =
        _mm256_add_epi64(_mm256_mul_epu32(words, low), _mm256_slli_epi64(crossed, 32));

    return _mm256_srli_epi64(product, 64 - WORD_FILTER_BITS);
}

AVX2 INLINED bool any_word_passes(const uint8_t *block, const struct word_filter *filter)
{
    __m256i first = filter_bits(load(block), filter->multiplier);
    __m256i second = filter_bits(load(block + HALF), filter->multiplier);
    __m256i bits = _mm256_or_si256(first, _mm256_slli_epi64(second, 32));
    __m256i rows = _mm256_i32gather_epi32((const int *)filter->bits, _mm256_srli_epi32(bits, 5), 4);

    rows = _mm256_srlv_epi32(rows, _mm256_and_si256(bits, _mm256_set1_epi32(31)));
    return !_mm256_testz_si256(rows, _mm256_set1_epi32(1));
}

AVX2 static size_t find_word(struct slice text, const struct word_filter *filter)
{
    size_t at = 0;

    while (text.len - at >= BLOCK_SIZE && !any_word_passes(text.ptr + at, filter))
        at += BLOCK_SIZE;
    return at + portable_kernels.find_word(slice_skip(text, at), filter);
}

const struct kernels *avx2_kernels(void)
{
    static const struct kernels kernels = { "AVX2", find_word, find_in_json };

    return __builtin_cpu_supports("avx2") ? &kernels : NULL;
}

#else

const struct kernels *avx2_kernels(void)
{
    return NULL;
}

#endif
