#include "gather_avx2.h"
#include "sample.h"

#if HAVE_AVX2

AVX2 SPECIALISED __m256 mix(__m256 a, __m256 b, __m256 share) { return a + (b - a) * share; }

AVX2 SPECIALISED __m256 mix_grey(const uint8_t *row, const int32_t at[8], __m256 right) {
    __m256 first = (__m256)gather_eights(row, at), second = (__m256)gather_eights(row, at + 2);
    return mix(_mm256_shuffle_ps(first, second, 0x88), _mm256_shuffle_ps(first, second, 0xDD),
               right);
}

/* Two points, one in each lane. */
AVX2 SPECIALISED __m256 mix_pixels(const uint8_t *row, const int32_t *at, int size, __m256 right) {
    return mix((__m256)load_lanes(row + at[0], row + at[1]),
               (__m256)load_lanes(row + at[0] + size, row + at[1] + size), right);
}

/* Returns 0 for a block that touches an edge. */
AVX2 SPECIALISED int bilinear_block(const Source *src, const Points *points, int i, uint8_t *to,
                                    int size) {
    Ints x = ints_at(points->x.whole + i), y = ints_at(points->y.whole + i);
    Ints inner_x = within(x, 0, src->width - 2), inner_y = within(y, 0, src->height - 2);
    Ints offsets = inner_y * src->stride + inner_x * size;
    if (lanes_set((x != inner_x) | (y != inner_y) | overruns(src, offsets, 2, size + 16))) return 0;
    int32_t at[8];
    spill(at, offsets);
    __m256 right = real_fractions(points->x.fraction + i),
           down = real_fractions(points->y.fraction + i);
    const uint8_t *upper = src->data, *lower = upper + src->stride;
    if (size == 4) {
        store_vector(to,
                     (__m256i)mix(mix_grey(upper, at, right), mix_grey(lower, at, right), down));
        return 1;
    }
#pragma GCC unroll 4
    for (int p = 0; p < 8; p += 2) {
        __m256i own = _mm256_setr_epi32(p, p, p, p, p + 1, p + 1, p + 1, p + 1);
        __m256 share = _mm256_permutevar8x32_ps(right, own);
        __m256 both =
            mix(mix_pixels(upper, at + p, size, share), mix_pixels(lower, at + p, size, share),
                _mm256_permutevar8x32_ps(down, own));
        /* Each store but the last may run into the next pixel, which is written after it. */
        __m128 first = _mm256_castps256_ps128(both), second = _mm256_extractf128_ps(both, 1);
        memcpy(to + p * size, &first, 16);
        memcpy(to + (p + 1) * size, &second, (size_t)(p < 6 ? 16 : size));
    }
    return 1;
}

AVX2 SPECIALISED void sample_blocks(const Image *image, const Points *points, int start, int stop,
                                    uint8_t *to, int size) {
    const Source src = source_of(image);
    for (int next = start; next < stop; next += 8) {
        int i = block_start(next, stop);
        if (!bilinear_block(&src, points, i, to + i * size, size))
            sample_portably(image, points, i, i + 8, to, SAMPLE_BILINEAR);
    }
}

AVX2 int bilinear_floats_avx2(const Image *src, const Points *points, int start, int stop,
                              uint8_t *to) {
    switch (src->channels) {
    case 1: sample_blocks(src, points, start, stop, to, 4); return 1;
    case 2: sample_blocks(src, points, start, stop, to, 8); return 1;
    case 3: sample_blocks(src, points, start, stop, to, 12); return 1;
    case 4: sample_blocks(src, points, start, stop, to, 16); return 1;
    default: return 0;
    }
}

#endif
