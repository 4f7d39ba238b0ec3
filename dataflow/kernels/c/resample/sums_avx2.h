/* Weighted sums of uint8 values. Taps go in pairs, because one instruction multiplies two pairs
 * of 16-bit numbers and adds the products. */
#ifndef DATAFLOW_RESAMPLE_SUMS_AVX2_H
#define DATAFLOW_RESAMPLE_SUMS_AVX2_H

#include "vectors_avx2.h"

#if HAVE_AVX2

/* Pairs up each channel of the pixels `first` and `first + 1` of a lane, as 16-bit numbers. */
AVX2 SPECIALISED __m256i pairing(int first, int channels) {
    __m256i bytes = _mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3);
    bytes = _mm256_add_epi32(bytes, _mm256_set1_epi32(first * channels));
    __m256i partners = _mm256_add_epi32(bytes, _mm256_set1_epi32(channels));
    return bytes | _mm256_slli_epi32(partners, 16) | _mm256_set1_epi16(INT16_MIN);
}

AVX2 SPECIALISED __m256i add_products(__m256i sum, __m256i values, __m256i weights) {
    return _mm256_add_epi32(sum, _mm256_madd_epi16(values, weights));
}

/* Rounds sums with `bits` fractional bits to 16-bit levels. Averaging with zero adds the half. */
AVX2 SPECIALISED __m256i levels(__m256i a, __m256i b, int bits) {
    __m256i twice =
        _mm256_packus_epi32(_mm256_srai_epi32(a, bits - 1), _mm256_srai_epi32(b, bits - 1));
    return _mm256_avg_epu16(twice, _mm256_setzero_si256());
}

AVX2 SPECIALISED __m256i to_bytes(const __m256i sums[4], int bits) {
    return _mm256_packus_epi16(levels(sums[0], sums[1], bits), levels(sums[2], sums[3], bits));
}

#endif
#endif
