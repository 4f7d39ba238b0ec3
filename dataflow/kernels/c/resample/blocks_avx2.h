/* Stores a block of eight uint8 pixels. Each lane of a block holds four pixels, a channel at a
 * time: RRRR GGGG BBBB AAAA. No byte outside the eight pixels is written. */
#ifndef DATAFLOW_RESAMPLE_BLOCKS_AVX2_H
#define DATAFLOW_RESAMPLE_BLOCKS_AVX2_H

#include "vectors_avx2.h"

#if HAVE_AVX2

/* Turns RGBA RGBA RGBA RGBA in each lane into a block, or a block into that. */
AVX2 SPECIALISED __m256i transpose_block(__m256i bytes) {
    return _mm256_shuffle_epi8(bytes,
                               BOTH_LANES(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
}

AVX2 SPECIALISED void store_planar(uint8_t *to, ptrdiff_t plane, __m256i block, int channels) {
    __m128i low = _mm256_castsi256_si128(block), high = _mm256_extracti128_si256(block, 1);
    __m128i first = _mm_unpacklo_epi32(low, high), second = _mm_unpackhi_epi32(low, high);
    _mm_storel_epi64((void *)to, first);
    if (channels > 1) _mm_storeh_pi((void *)(to + plane), _mm_castsi128_ps(first));
    if (channels > 2) _mm_storel_epi64((void *)(to + 2 * plane), second);
    if (channels > 3) _mm_storeh_pi((void *)(to + 3 * plane), _mm_castsi128_ps(second));
}

/* Stores the first 12 bytes of each lane. */
AVX2 SPECIALISED void store_twelves(uint8_t *to, __m256i bytes) {
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0));
    _mm_storeu_si128((void *)to, _mm256_castsi256_si128(bytes));
    _mm_storel_epi64((void *)(to + 16), _mm256_extracti128_si256(bytes, 1));
}

AVX2 SPECIALISED void store_packed(uint8_t *to, __m256i block, int channels) {
    if (channels == 1) {
        store_planar(to, 0, block, 1);
    } else if (channels == 2) {
        block =
            _mm256_shuffle_epi8(block, BOTH_LANES(0, 4, 1, 5, 2, 6, 3, 7, 0, 0, 0, 0, 0, 0, 0, 0));
        _mm_storeu_si128((void *)to, _mm256_castsi256_si128(_mm256_permute4x64_epi64(block, 8)));
    } else if (channels == 3) {
        __m256i order = BOTH_LANES(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 0, 0, 0, 0);
        store_twelves(to, _mm256_shuffle_epi8(block, order));
    } else {
        store_vector(to, transpose_block(block));
    }
}

/* Stores pixels x to x + 7 of a row that is planar or packed. */
AVX2 SPECIALISED void store_block(const Row *to, ptrdiff_t x, __m256i block, int channels) {
    if (to->pixel_stride == 1)
        store_planar(to->data + x, to->channel_stride, block, channels);
    else
        store_packed(to->data + x * channels, block, channels);
}

#endif
#endif
