/* Moves 32 RGB pixels between their packed form and a vector for each channel.
 *
 * Byte i of 48 is channel i % 3, and 16 leaves 1 when divided by 3. So a channel's 16 values lie at
 * 16 different places in the three thirds: two blends gather them, and a shuffle sorts them.
 */
#ifndef DATAFLOW_RGB_AVX2_H
#define DATAFLOW_RGB_AVX2_H

#include "image.h"

#if HAVE_AVX2
#include <immintrin.h>

/* One 16-byte pattern in both lanes. */
#define BOTH_LANES(...) _mm256_setr_epi8(__VA_ARGS__, __VA_ARGS__)

/* Takes every third byte from each of three vectors, in turn. */
AVX2 static inline __m256i in_turn(__m256i first, __m256i second, __m256i third) {
    const __m256i seconds = BOTH_LANES(0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0);
    const __m256i thirds = BOTH_LANES(0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0);
    return _mm256_blendv_epi8(_mm256_blendv_epi8(first, second, seconds), third, thirds);
}

AVX2 static inline void load_rgb(const uint8_t *from, __m256i channels[3]) {
    const __m256i order[3] = {BOTH_LANES(0, 3, 6, 9, 12, 15, 2, 5, 8, 11, 14, 1, 4, 7, 10, 13),
                              BOTH_LANES(1, 4, 7, 10, 13, 0, 3, 6, 9, 12, 15, 2, 5, 8, 11, 14),
                              BOTH_LANES(2, 5, 8, 11, 14, 1, 4, 7, 10, 13, 0, 3, 6, 9, 12, 15)};
    const __m128i *sixteens = (const void *)from;
    __m256i parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128(sixteens + i)),
                                           _mm_loadu_si128(sixteens + i + 3), 1);
    for (int c = 0; c < 3; c++)
        channels[c] = _mm256_shuffle_epi8(in_turn(parts[c], parts[(c + 2) % 3], parts[(c + 1) % 3]),
                                          order[c]);
}

AVX2 static inline void store_rgb(uint8_t *to, const __m256i channels[3]) {
    const __m256i order[3] = {BOTH_LANES(0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10, 5),
                              BOTH_LANES(5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15, 10),
                              BOTH_LANES(10, 5, 0, 11, 6, 1, 12, 7, 2, 13, 8, 3, 14, 9, 4, 15)};
    __m256i placed[3], parts[3];
    for (int c = 0; c < 3; c++) placed[c] = _mm256_shuffle_epi8(channels[c], order[c]);
    for (int i = 0; i < 3; i++)
        parts[i] = in_turn(placed[i], placed[(i + 1) % 3], placed[(i + 2) % 3]);
    _mm256_storeu_si256((void *)to, _mm256_permute2x128_si256(parts[0], parts[1], 0x20));
    _mm256_storeu_si256((void *)(to + 32), _mm256_blend_epi32(parts[2], parts[0], 0xF0));
    _mm256_storeu_si256((void *)(to + 64), _mm256_permute2x128_si256(parts[1], parts[2], 0x31));
}

#endif
#endif
