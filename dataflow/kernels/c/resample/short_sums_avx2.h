/* Weighted sums of at most four bytes with no negative weight, in 16 bits: enlarging, or reducing
 * by up to two, with the bilinear or the area filter. A vector holds sixteen such sums.
 *
 * Each weight is split into two signed bytes, as fine - 128 * coarse. The coarse parts add up to
 * -128, and the fine ones to zero with at most 128 on either side, so neither sum overflows.
 */
#ifndef DATAFLOW_RESAMPLE_SHORT_SUMS_AVX2_H
#define DATAFLOW_RESAMPLE_SHORT_SUMS_AVX2_H

#include "taps.h"
#include "vectors_avx2.h"

#if HAVE_AVX2

enum { SHORT_TAPS = 4, FINE_BITS = 7, COARSE_UNIT = 1 << FINE_BITS };

/* Each word has the bytes of two neighbouring taps. */
typedef struct {
    uint16_t coarse[SHORT_TAPS / 2], fine[SHORT_TAPS / 2];
} SplitWeights;

/* Splits the `count` weights of one output. Returns 0 if one is negative. */
SPECIALISED int split_weights(const Weight *weights, ptrdiff_t count, SplitWeights *split) {
    int32_t whole[SHORT_TAPS], left[SHORT_TAPS + 1] = {0}, running = 0, signs = 0;
    for (int k = 0; k < SHORT_TAPS; k++) {
        signs |= whole[k] = k < count ? weights[k].fixed : 0;
        running += whole[k];
        /* What rounding the running sum leaves over. The last sum is a whole one. */
        if (k + 1 < count)
            left[k + 1] = ((running + COARSE_UNIT / 2) & (COARSE_UNIT - 1)) - COARSE_UNIT / 2;
    }
    /* Where these swing up and down twice, the middle one is rounded the other way. */
    int32_t swing = left[1] - left[2] + left[3];
    if (count == SHORT_TAPS)
        left[2] += COARSE_UNIT * ((swing > COARSE_UNIT) - (swing < -COARSE_UNIT));
    *split = (SplitWeights){0};
    for (int k = 0; k < SHORT_TAPS; k++) {
        int32_t fine = left[k + 1] - left[k], coarse = (fine - whole[k]) >> FINE_BITS;
        split->coarse[k / 2] |= (uint16_t)((uint8_t)coarse << k % 2 * 8);
        split->fine[k / 2] |= (uint16_t)((uint8_t)fine << k % 2 * 8);
    }
    return signs >= 0;
}

/* Sixteen rounded outputs. In each of the `count` vectors of `pairs`, a word holds two taps. */
AVX2 SPECIALISED __m256i short_sums(const __m256i *pairs, const __m256i *coarse,
                                    const __m256i *fine, ptrdiff_t count) {
    __m256i high = _mm256_setzero_si256(), low = high;
    for (ptrdiff_t k = 0; k < count; k++) {
        high = _mm256_add_epi16(high, _mm256_maddubs_epi16(pairs[k], coarse[k]));
        low = _mm256_add_epi16(low, _mm256_maddubs_epi16(pairs[k], fine[k]));
    }
    /* The bits that the shift drops lie below the half that rounding adds. */
    __m256i sums = _mm256_sub_epi16(_mm256_srai_epi16(low, FINE_BITS), high);
    return _mm256_mulhrs_epi16(sums, _mm256_set1_epi16(1 << (15 + FINE_BITS - NARROW_BITS)));
}

#endif
#endif
