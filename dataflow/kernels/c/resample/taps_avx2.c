#include "taps.h"
#include "vectors_avx2.h"

#if HAVE_AVX2

enum { MOST_TAPS = 32 };

AVX2 SPECIALISED __m256d between(__m256d values, double low, double high) {
    return _mm256_min_pd(_mm256_max_pd(values, _mm256_set1_pd(low)), _mm256_set1_pd(high));
}

AVX2 SPECIALISED __m256d where(__m256i mask, __m256d values) {
    return (__m256d)(mask & (__m256i)values);
}

AVX2 SPECIALISED __m256d weigh(__m256d x, double a, Filter filter) {
    if (filter == FILTER_BILINEAR) return where(x < 1.0, 1.0 - x);
    return _mm256_blendv_pd(where(x < 2.0, CUBIC_FAR(x, a)), CUBIC_NEAR(x, a), (__m256d)(x < 1.0));
}

AVX2 int four_taps_avx2(Taps *taps, const Axis *axis, const Shape *shape, Filter filter,
                        ptrdiff_t i, int real, int backwards) {
    if (filter > FILTER_BICUBIC || i + 4 > axis->count || axis->length > INT32_MAX) return 0;
    __m256d outputs = _mm256_setr_pd(0, 1, 2, 3) + (double)i;
    if (backwards) outputs = (double)(axis->count - 1) - outputs;
    double last = (double)(axis->length - 1);
    __m256d position = between(axis->scale * (outputs + (double)axis->start) + axis->offset,
                               -shape->margin, last + shape->margin);
    __m256d first = _mm256_floor_pd(position - shape->radius) + 1.0;
    __m256d final = _mm256_ceil_pd(position + shape->radius) - 1.0;
    if (_mm256_movemask_pd((__m256d)((first < 0.0) | (final > last)))) return 0;

    int32_t firsts[4], counts[4];
    _mm_storeu_si128((void *)firsts, _mm256_cvttpd_epi32(first));
    _mm_storeu_si128((void *)counts, _mm256_cvttpd_epi32(final - first + 1.0));
    ptrdiff_t most = larger(larger(counts[0], counts[1]), larger(counts[2], counts[3]));
    if (most > MOST_TAPS) return 0;
    /* A whole filter lies inside the source, so its sum is never near zero. */
    __m256d raw[MOST_TAPS], total = _mm256_setzero_pd(), pixel = first;
    for (ptrdiff_t k = 0; k < most; k++, pixel += 1.0) {
        __m256d distance = _mm256_andnot_pd(_mm256_set1_pd(-0.0), pixel - position);
        total += raw[k] = where(pixel <= final, weigh(distance * shape->narrow, shape->a, filter));
    }
    __m256d share = 1.0 / total, running = _mm256_setzero_pd(), before = running;
    ptrdiff_t stride = taps->stride;
    Weight *weights = taps->weights + i * stride;
    for (ptrdiff_t k = 0; k < most; k++) {
        running += raw[k] * share;
        __m256d after = _mm256_floor_pd(running * (double)(1 << NARROW_BITS) + 0.5);
        Weight four[4];
        _mm_storeu_si128((void *)four, real ? _mm_castps_si128(_mm256_cvtpd_ps(raw[k] * share))
                                            : _mm256_cvttpd_epi32(after - before));
        for (int j = 0; j < 4; j++) weights[j * stride + k] = four[j];
        before = after;
    }
    for (int j = 0; j < 4; j++) {
        taps->first[i + j] = firsts[j] - taps->low;
        taps->count[i + j] = counts[j];
    }
    taps->most = larger(taps->most, most);
    return 1;
}

#endif
