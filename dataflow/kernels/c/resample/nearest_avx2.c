/* The nearest pixels of a run under an affine map, found with no list of points in between. */
#include "gather_avx2.h"
#include "sample.h"

#if HAVE_AVX2

/* The whole pixel of eight positions: `a` holds those numbered 0, 1, 4 and 5, `b` the others. */
AVX2 SPECIALISED Ints nearest_of(__m256d a, __m256d b, int32_t origin, int32_t length) {
    __m256i first = _mm256_srli_epi64(_mm256_castpd_si256(a + (ROUNDER + 0.5)), FRACTION_BITS);
    __m256i second = _mm256_srli_epi64(_mm256_castpd_si256(b + (ROUNDER + 0.5)), FRACTION_BITS);
    __m256i whole = (__m256i)_mm256_shuffle_ps((__m256)first, (__m256)second, 0x88);
    __m256i bias = _mm256_set1_epi32((int32_t)(ROUNDER_BIAS + (uint32_t)origin));
    return within((Ints)_mm256_sub_epi32(whole, bias), 0, length - 1);
}

AVX2 SPECIALISED int nearest_run(Source src, const double *m, double x, double y, int count,
                                 int32_t left, int32_t top, uint8_t *to, int size) {
    const double across = m[0], down = m[3], row_x = m[1] * y + m[2], row_y = m[4] * y + m[5];
    __m256d a = _mm256_setr_pd(0, 1, 4, 5) + x, b = a + 2.0;
    int32_t at[RUN];
    Ints unsafe = {0};
    for (int i = 0; i < count; i += 8, a += 8.0, b += 8.0) {
        Ints offsets =
            nearest_of(down * a + row_y, down * b + row_y, top, src.height) * src.stride +
            nearest_of(across * a + row_x, across * b + row_x, left, src.width) * size;
        if (size == 3) unsafe |= overruns(&src, offsets, 1, 4);
        store_vector(at + i, (__m256i)offsets);
    }
    if (lanes_set(unsafe)) return 0;
    fetch_pixels(src.data, at, 0, count, to, size);
    return 1;
}

AVX2 int warp_nearest_avx2(const Image *src, const Canvas *canvas, double x, double y, int count,
                           int32_t left, int32_t top, uint8_t *to) {
    if (!is_affine(canvas) || !has_short_offsets(src) || !falls_near(canvas, x, y) ||
        !falls_near(canvas, x + (count - 1), y))
        return 0;
#define NEAREST(size) nearest_run(source_of(src), canvas->matrix, x, y, count, left, top, to, size)
    switch (src->pixel_stride) {
    case 1: return NEAREST(1);
    case 3: return NEAREST(3);
    case 4: return NEAREST(4);
    case 8: return NEAREST(8);
    case 12: return NEAREST(12);
    default: return 0;
    }
}

#endif
