#include "points.h"
#include "vectors_avx2.h"

#if HAVE_AVX2

AVX2 SPECIALISED __m256d near_image(__m256d positions, ptrdiff_t length) {
    positions = _mm256_max_pd(positions, _mm256_set1_pd(-MARGIN));
    return _mm256_min_pd(positions, _mm256_set1_pd((double)(length - 1) + MARGIN));
}

/* Stores eight positions: `a` holds those numbered 0, 1, 4 and 5, and `b` the others. */
AVX2 SPECIALISED void put(Coordinates *to, int i, __m256d a, __m256d b, int32_t origin) {
    __m256 first = _mm256_castpd_ps(a + ROUNDER), second = _mm256_castpd_ps(b + ROUNDER);
    __m256i low = _mm256_castps_si256(_mm256_shuffle_ps(first, second, 0x88));
    __m256i high = _mm256_castps_si256(_mm256_shuffle_ps(first, second, 0xDD));
    __m256i whole =
        _mm256_srli_epi32(low, FRACTION_BITS) | _mm256_slli_epi32(high, 32 - FRACTION_BITS);
    __m256i bias = _mm256_set1_epi32((int32_t)(ROUNDER_BIAS + (uint32_t)origin));
    store_vector(to->whole + i, _mm256_sub_epi32(whole, bias));
    store_vector(to->fraction + i, low & _mm256_set1_epi32((1 << FRACTION_BITS) - 1));
}

AVX2 SPECIALISED void locate_run(Points *points, Canvas canvas, double x, double y, int count,
                                 int32_t left, int32_t top, int affine, int clamped) {
    const double *m = canvas.matrix;
    double row_x = m[1] * y + m[2], row_y = m[4] * y + m[5], row_w = m[7] * y + m[8];
    __m256d xs[2] = {_mm256_setr_pd(0, 1, 4, 5) + x, _mm256_setr_pd(2, 3, 6, 7) + x};
    for (int i = 0; i < count; i += 8) {
        __m256d across[2], down[2];
        for (int half = 0; half < 2; half++) {
            across[half] = m[0] * xs[half] + row_x;
            down[half] = m[3] * xs[half] + row_y;
            if (!affine) {
                __m256d shrink = 1.0 / (m[6] * xs[half] + row_w);
                across[half] *= shrink;
                down[half] *= shrink;
            }
            if (clamped) {
                across[half] = near_image(across[half], canvas.width);
                down[half] = near_image(down[half], canvas.height);
            }
            xs[half] += 8.0;
        }
        put(&points->x, i, across[0], across[1], left);
        put(&points->y, i, down[0], down[1], top);
    }
}

AVX2 int locate_avx2(Points *points, const Canvas *canvas, double x, double y, int count,
                     int32_t left, int32_t top) {
    if (!is_affine(canvas))
        locate_run(points, *canvas, x, y, count, left, top, 0, 1);
    else if (falls_near(canvas, x, y) && falls_near(canvas, x + (count - 1), y))
        locate_run(points, *canvas, x, y, count, left, top, 1, 0);
    else
        locate_run(points, *canvas, x, y, count, left, top, 1, 1);
    return 1;
}

AVX2 int read_map_avx2(Coordinates *to, const float *map, int count, ptrdiff_t length) {
    int i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 values = _mm256_castsi256_ps(_mm256_permute4x64_epi64(load_vector(map + i), 0xD8));
        put(to, i, near_image(_mm256_cvtps_pd(_mm256_castps256_ps128(values)), length),
            near_image(_mm256_cvtps_pd(_mm256_extractf128_ps(values, 1)), length), 0);
    }
    return i;
}

#endif
