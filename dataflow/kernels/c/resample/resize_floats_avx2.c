/* A tap that an output lacks is left out, not weighted by zero, because a pixel may be infinite. */
#include "across_avx2.h"
#include "gather_avx2.h"

#if HAVE_AVX2

AVX2 void plan_grey_floats_avx2(Across *plan) {
    const Taps *taps = plan->taps;
    __m256i *vector = plan->vectors;
    for (ptrdiff_t x = 0; x < 8 * plan->blocks; x += 8)
        for (ptrdiff_t k = 0; k < 2 * plan->pairs; k++) {
            Weight weights[8];
            int32_t used[8];
            for (int i = 0; i < 8; i++) {
                ptrdiff_t output = smaller(x + i, taps->outputs - 1);
                weights[i] = taps->weights[output * taps->stride + k];
                used[i] = -(k < taps->count[output]);
            }
            *vector++ = load_vector(weights);
            *vector++ = load_vector(used);
        }
}

AVX2 SPECIALISED void across_grey(const Across *plan, const uint8_t *from, uint8_t *to,
                                  ptrdiff_t ahead, ptrdiff_t pairs) {
    const __m256i *vector = plan->vectors;
    const int32_t *at = plan->offsets, *end = at + 8 * plan->blocks;
    for (; at < end; at += 8, to += 32) {
        __m256 sum = _mm256_setzero_ps();
        fetch(from + *at, ahead);
        for (ptrdiff_t k = 0; k < pairs; k++, vector += 4) {
            __m256 a = (__m256)gather_eights(from + 8 * k, at),
                   b = (__m256)gather_eights(from + 8 * k, at + 2);
            sum +=
                _mm256_and_ps(_mm256_shuffle_ps(a, b, 0x88) * (__m256)vector[0], (__m256)vector[1]);
            sum +=
                _mm256_and_ps(_mm256_shuffle_ps(a, b, 0xDD) * (__m256)vector[2], (__m256)vector[3]);
        }
        store_vector(to, (__m256i)sum);
    }
}

AVX2 SPECIALISED __m256 weigh_pixels(const uint8_t *upper, const uint8_t *lower, ptrdiff_t step,
                                     const Weight *weights, ptrdiff_t count) {
    __m256 sum = _mm256_setzero_ps();
    for (ptrdiff_t k = 0; k < count; k++)
        sum += (__m256)load_lanes(upper + k * step, lower + k * step) * weights[k].real;
    return sum;
}

/* Each store writes four floats, and the next pixel overwrites those that are not channels. */
AVX2 SPECIALISED void across_pixels(const Across *plan, const uint8_t *upper, const uint8_t *lower,
                                    uint8_t *to_upper, uint8_t *to_lower, ptrdiff_t ahead,
                                    ptrdiff_t most) {
    const Taps taps = *plan->taps;
    const int32_t *offsets = plan->offsets;
    const Weight *weights = taps.weights;
    ptrdiff_t step = plan->layout.pixel_stride;
    for (ptrdiff_t x = 0; x < taps.outputs; x++, weights += taps.stride) {
        const uint8_t *a = upper + offsets[x], *b = lower + offsets[x];
        fetch(x % 2 ? a : b, ahead);
        __m256 sum = __builtin_expect(taps.count[x] == most, 1)
                         ? weigh_pixels(a, b, step, weights, most)
                         : weigh_pixels(a, b, step, weights, taps.count[x]);
        _mm256_storeu2_m128((float *)(to_lower + x * step), (float *)(to_upper + x * step), sum);
    }
}

AVX2 void across_floats_avx2(const Across *plan, const uint8_t *const from[2], uint8_t *const to[2],
                             ptrdiff_t ahead) {
    ptrdiff_t most = plan->taps->most;
    if (plan->layout.channels == 1 && most <= 2)
        for (int r = 0; r < 2; r++) across_grey(plan, from[r], to[r], ahead, 1);
    else if (plan->layout.channels == 1)
        for (int r = 0; r < 2; r++) across_grey(plan, from[r], to[r], ahead, plan->pairs);
    else if (most == 2)
        across_pixels(plan, from[0], from[1], to[0], to[1], ahead, 2);
    else
        across_pixels(plan, from[0], from[1], to[0], to[1], ahead, 4);
}

AVX2 SPECIALISED void down(const uint8_t *const *restrict rows, const Weight *restrict weights,
                           ptrdiff_t count, uint8_t *restrict to, ptrdiff_t bytes) {
    for (ptrdiff_t next = 0; next < bytes; next += 32) {
        ptrdiff_t x = smaller(next, bytes - 32);
        __m256 sum = _mm256_setzero_ps();
        for (ptrdiff_t k = 0; k < count; k++)
            sum += (__m256)load_vector(rows[k] + x) * weights[k].real;
        store_vector(to + x, (__m256i)sum);
    }
}

AVX2 int down_floats_avx2(const uint8_t *const *rows, const Weight *weights, ptrdiff_t count,
                          uint8_t *to, ptrdiff_t bytes) {
    switch (count) {
    case 2: down(rows, weights, 2, to, bytes); break;
    case 3: down(rows, weights, 3, to, bytes); break;
    case 4: down(rows, weights, 4, to, bytes); break;
    default: down(rows, weights, count, to, bytes);
    }
    return 1;
}

#endif
