/* The blend of blend.c. Saturating packs clip for free, which compilers do not see. */
#include "color.h"

#if HAVE_AVX2
#include <immintrin.h>

AVX2 INLINE __m256i blend_ints(__m256i bases, __m256i values, __m256 factor) {
    __m256 distance = _mm256_cvtepi32_ps(_mm256_sub_epi32(values, bases));
    return _mm256_cvttps_epi32(
        _mm256_add_ps(_mm256_cvtepi32_ps(bases), _mm256_mul_ps(factor, distance)));
}

AVX2 INLINE __m256i blend_shorts(__m256i bases, __m256i values, __m256 factor) {
    __m256i zero = _mm256_setzero_si256();
    return _mm256_packs_epi32(
        blend_ints(_mm256_unpacklo_epi16(bases, zero), _mm256_unpacklo_epi16(values, zero), factor),
        blend_ints(_mm256_unpackhi_epi16(bases, zero), _mm256_unpackhi_epi16(values, zero),
                   factor));
}

AVX2 ptrdiff_t blend_avx2(Source bases, Source values, Target out, ptrdiff_t count, float factor) {
    __m256i zero = _mm256_setzero_si256();
    __m256 factors = _mm256_set1_ps(factor);
    ptrdiff_t i = 0;
    for (; i + 32 <= count; i += 32) {
        __m256i base = _mm256_loadu_si256((const __m256i *)(bases + i));
        __m256i value = _mm256_loadu_si256((const __m256i *)(values + i));
        __m256i low = blend_shorts(_mm256_unpacklo_epi8(base, zero),
                                   _mm256_unpacklo_epi8(value, zero), factors);
        __m256i high = blend_shorts(_mm256_unpackhi_epi8(base, zero),
                                    _mm256_unpackhi_epi8(value, zero), factors);
        _mm256_storeu_si256((__m256i *)(out + i), _mm256_packus_epi16(low, high));
    }
    return i;
}
#endif
