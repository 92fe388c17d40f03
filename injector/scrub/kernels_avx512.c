#include "injector/scrub/kernels_blocks.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,bmi")))

AVX512 INLINED uint64_t equal(const uint8_t *block, uint8_t one, uint8_t other)
{
    __m512i bytes = _mm512_loadu_si512(block);

    return _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8((char)one)) |
           _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8((char)other));
}

/* A shuffle gives 0 for an index with its top bit set, so what is not ASCII gets an empty row. */
AVX512 INLINED uint64_t within(const uint8_t *block, const struct ascii_set *set)
{
    __m512i bytes = _mm512_loadu_si512(block);
    __m512i rows = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)set->rows));
    __m512i powers = _mm512_set1_epi64((long long)0x8040201008040201);
    __m512i columns = _mm512_and_si512(_mm512_srli_epi16(bytes, 4), _mm512_set1_epi8(0x0F));

    return _mm512_test_epi8_mask(_mm512_shuffle_epi8(rows, bytes),
                                 _mm512_shuffle_epi8(powers, columns));
}

AVX512 static size_t find_in_json(struct slice text, const struct ascii_set *initials,
                                  bool *in_string)
{
    return find_in_json_by_blocks(text, initials, in_string, equal, within);
}

/* A bit for each of the block's eight windows. Multiplying by halves is the quicker way. */
AVX512 INLINED uint8_t windows_that_pass(const uint8_t *block, const struct window_set *set)
{
    __m512i middles = _mm512_rol_epi64(_mm512_loadu_si512(block + WORD_SIZE), FOLD_MIDDLE_BITS);
    __m512i lasts = _mm512_rol_epi64(_mm512_loadu_si512(block + 2 * WORD_SIZE), FOLD_LAST_BITS);
    __m512i folds = _mm512_xor_si512(_mm512_loadu_si512(block), _mm512_xor_si512(middles, lasts));
    __m512i low = _mm512_set1_epi64((long long)set->multiplier);
    __m512i high = _mm512_srli_epi64(low, 32);
    __m512i crossed = _mm512_add_epi64(_mm512_mul_epu32(folds, high),
                                       _mm512_mul_epu32(_mm512_srli_epi64(folds, 32), low));
    __m256i prints = _mm512_cvtepi64_epi32(
        _mm512_add_epi64(_mm512_srli_epi64(_mm512_mul_epu32(folds, low), 32), crossed));
    __m256i slots = _mm256_srli_epi32(prints, 32 - WINDOW_SET_BITS);

    return _mm256_cmpeq_epi32_mask(_mm256_i32gather_epi32((const int *)set->prints, slots, 4),
                                   prints);
}

AVX512 static size_t find_window(struct slice text, const struct window_set *set)
{
    size_t at = 0;

    for (; text.len - at >= BLOCK_WINDOWS_LEN; at += BLOCK_SIZE) {
        uint8_t passed = windows_that_pass(text.ptr + at, set);
        if (passed)
            return at + WORD_SIZE * lowest_bit(passed);
    }
    return at + portable_kernels.find_window(slice_skip(text, at), set);
}

/* VBMI2 is not used. It marks the processors that do not slow their clock for the rest. */
const struct kernels *avx512_kernels(void)
{
    static const struct kernels kernels = { "AVX-512", find_window, find_in_json };

    return __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512bw") &&
                   __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                   __builtin_cpu_supports("bmi")
               ? &kernels
               : NULL;
}

#else

const struct kernels *avx512_kernels(void)
{
    return NULL;
}

#endif
