#include "blocks_avx2.h"
#include "resize.h"
#include "sums_avx2.h"

#if HAVE_AVX2

struct Across {
    const Taps *taps;
    Row layout;
    ptrdiff_t blocks, pairs; /* a block is eight outputs */
    /* With `dense`, one load serves four grey outputs, and each block's weights follow the
     * shuffle that picks its bytes. Otherwise a lane holds one output's channels. */
    int dense;
    int32_t *offsets; /* in bytes, for each output */
    __m256i vectors[];
};

static int32_t pair_of(const Weight *weights) {
    return (int32_t)((uint32_t)weights[1].fixed << 16 | (uint16_t)weights[0].fixed);
}

/* Outputs past the last one repeat it. */
static int32_t pair_at(const Taps *taps, ptrdiff_t output, ptrdiff_t pair) {
    return pair_of(taps->weights + smaller(output, taps->outputs - 1) * taps->stride + 2 * pair);
}

static int neighbours_share_a_load(const int32_t *offsets, ptrdiff_t count) {
    for (ptrdiff_t x = 0; x < count; x += 4)
        if (abs(offsets[x + 3] - offsets[x]) > 14) return 0;
    return 1;
}

AVX2 static void plan_dense(Across *plan) {
    __m256i *vector = plan->vectors;
    for (ptrdiff_t x = 0; x < 8 * plan->blocks; x += 8) {
        int32_t *offsets = plan->offsets + x, words[8];
        int32_t starts[2] = {smaller(offsets[0], offsets[3]), smaller(offsets[4], offsets[7])};
        for (int i = 0; i < 8; i++)
            words[i] = (int32_t)(0x80018000u + 0x10001u * (uint32_t)(offsets[i] - starts[i / 4]));
        *vector++ = load_vector(words);
        offsets[0] = starts[0];
        offsets[4] = starts[1];
        for (ptrdiff_t pair = 0; pair < plan->pairs; pair++) {
            for (int i = 0; i < 8; i++) words[i] = pair_at(plan->taps, x + i, pair);
            *vector++ = load_vector(words);
        }
    }
}

AVX2 static void plan_pixels(Across *plan) {
    __m256i *vector = plan->vectors;
    for (ptrdiff_t x = 0; x < 8 * plan->blocks; x += 8)
        for (int i = 0; i < 4; i++)
            for (ptrdiff_t pair = 0; pair < plan->pairs; pair++)
                *vector++ = _mm256_setr_m128i(_mm_set1_epi32(pair_at(plan->taps, x + i, pair)),
                                              _mm_set1_epi32(pair_at(plan->taps, x + i + 4, pair)));
}

AVX2 Across *plan_across_avx2(const Taps *taps, const Row *layout) {
    int real = layout->item_size == 4;
    if (layout->channels > 4 || taps->high - taps->low > INT32_MAX / 16) return NULL;
    if (!real && taps->bits != NARROW_BITS) return NULL;
    ptrdiff_t blocks = (taps->outputs + 7) / 8, pairs = real ? 0 : (taps->most + 1) / 2;
    /* The plan itself, then for each block its weights and one vector's worth of offsets. */
    Across *plan = allocate(sizeof *plan / 32 + blocks * (4 * pairs + 1), 32);
    if (!plan) return NULL;
    *plan = (Across){taps, *layout, blocks, pairs, 0, (int32_t *)(plan->vectors + 4 * pairs * blocks)};
    if (real) return plan;
    for (ptrdiff_t x = 0; x < 8 * blocks; x++)
        plan->offsets[x] = (int32_t)(taps->first[smaller(x, taps->outputs - 1)] * layout->channels);
    plan->dense = layout->channels == 1 && neighbours_share_a_load(plan->offsets, 8 * blocks);
    if (plan->dense)
        plan_dense(plan);
    else
        plan_pixels(plan);
    return plan;
}

AVX2 static void across_dense(const Across *plan, const uint8_t *const from[2], uint8_t *const to[2]) {
    const __m256i *vector = plan->vectors;
    for (ptrdiff_t x = 0; x < 8 * plan->blocks; x += 8) {
        __m256i pick = *vector++, sums[2] = {_mm256_setzero_si256(), _mm256_setzero_si256()};
        ptrdiff_t low = plan->offsets[x], high = plan->offsets[x + 4];
        for (ptrdiff_t k = 0; k < 2 * plan->pairs; k += 2, vector++)
            for (int r = 0; r < 2; r++) {
                __m256i bytes = load_lanes(from[r] + low + k, from[r] + high + k);
                sums[r] = add_products(sums[r], _mm256_shuffle_epi8(bytes, pick), *vector);
            }
        __m256i both = levels(sums[0], sums[1], NARROW_BITS);
        store_planar(to[0] + x, to[1] - to[0], _mm256_packus_epi16(both, both), 2);
    }
}

AVX2 SPECIALISED void across_pixels(const Across *plan, const uint8_t *const from_rows[2],
                                    uint8_t *const to_rows[2], int channels, ptrdiff_t pairs) {
    const uint8_t *from[2] = {from_rows[0], from_rows[1]};
    uint8_t *to[2] = {to_rows[0], to_rows[1]};
    const __m256i *weights = plan->vectors, near = pairing(0, channels), far = pairing(2, channels);
    const int32_t *offsets = plan->offsets;
    ptrdiff_t width = 8 * plan->blocks, plane = plan->layout.channel_stride;
    int planar = plan->layout.pixel_stride == 1;
    for (ptrdiff_t x = 0; x < width; x += 8) {
        __m256i sums[2][4];
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++, weights += pairs) {
            ptrdiff_t low = offsets[x + i], high = offsets[x + i + 4];
            sums[0][i] = sums[1][i] = _mm256_setzero_si256();
            for (ptrdiff_t k = 0; k < pairs; k += 2, low += 4 * channels, high += 4 * channels)
                for (int r = 0; r < 2; r++) {
                    __m256i bytes = load_lanes(from[r] + low, from[r] + high), *sum = &sums[r][i];
                    *sum = add_products(*sum, _mm256_shuffle_epi8(bytes, near), weights[k]);
                    if (k + 1 < pairs)
                        *sum = add_products(*sum, _mm256_shuffle_epi8(bytes, far), weights[k + 1]);
                }
        }
        for (int r = 0; r < 2; r++) {
            __m256i block = transpose_block(to_bytes(sums[r], NARROW_BITS));
            if (planar)
                store_planar(to[r] + x, plane, block, channels);
            else
                store_packed(to[r] + x * channels, block, channels);
        }
    }
}

/* Each store writes four floats, and the next pixel overwrites those that are not channels. */
AVX2 static void across_floats(const Across *plan, const uint8_t *const from[2], uint8_t *const to[2]) {
    const Taps taps = *plan->taps;
    const uint8_t *upper = from[0], *lower = from[1];
    ptrdiff_t step = plan->layout.pixel_stride;
    for (ptrdiff_t x = 0; x < taps.outputs; x++) {
        const Weight *weights = taps.weights + x * taps.stride;
        __m256 sum = _mm256_setzero_ps();
        for (ptrdiff_t k = 0, at = taps.first[x] * step; k < taps.count[x]; k++, at += step)
            sum += _mm256_castsi256_ps(load_lanes(upper + at, lower + at)) * weights[k].real;
        _mm256_storeu2_m128((float *)(to[1] + x * step), (float *)(to[0] + x * step), sum);
    }
}

AVX2 int across_avx2(const Across *plan, const uint8_t *const from[2], uint8_t *const to[2]) {
    if (plan->layout.item_size == 4)
        across_floats(plan, from, to);
    else if (plan->dense)
        across_dense(plan, from, to);
    else if (plan->layout.channels != 3)
        across_pixels(plan, from, to, (int)plan->layout.channels, plan->pairs);
    else
        switch (plan->pairs) {
        case 1: across_pixels(plan, from, to, 3, 1); break;
        case 2: across_pixels(plan, from, to, 3, 2); break;
        case 3: across_pixels(plan, from, to, 3, 3); break;
        case 4: across_pixels(plan, from, to, 3, 4); break;
        default: across_pixels(plan, from, to, 3, plan->pairs);
        }
    return 1;
}

AVX2 SPECIALISED void down_bytes(const uint8_t *const *given, const Weight *weights, ptrdiff_t count,
                                 uint8_t *to, ptrdiff_t bytes, ptrdiff_t pairs) {
    /* Local copies stay in registers when `pairs` is a small constant. */
    const uint8_t *rows[2 * WIDE_RADIUS + 2];
    __m256i factors[WIDE_RADIUS + 1], zero = _mm256_setzero_si256();
    for (ptrdiff_t k = 0; k < pairs; k++) {
        rows[2 * k] = given[2 * k];
        rows[2 * k + 1] = given[smaller(2 * k + 1, count - 1)];
        factors[k] = _mm256_set1_epi32(pair_of(weights + 2 * k));
    }
    for (ptrdiff_t x = 0; x < bytes; x += 32) {
        __m256i sums[4] = {zero, zero, zero, zero};
        for (ptrdiff_t k = 0; k < pairs; k++) {
            __m256i a = load_vector(rows[2 * k] + x), b = load_vector(rows[2 * k + 1] + x);
            __m256i low = _mm256_unpacklo_epi8(a, b), high = _mm256_unpackhi_epi8(a, b);
            sums[0] = add_products(sums[0], _mm256_unpacklo_epi8(low, zero), factors[k]);
            sums[1] = add_products(sums[1], _mm256_unpackhi_epi8(low, zero), factors[k]);
            sums[2] = add_products(sums[2], _mm256_unpacklo_epi8(high, zero), factors[k]);
            sums[3] = add_products(sums[3], _mm256_unpackhi_epi8(high, zero), factors[k]);
        }
        store_vector(to + x, to_bytes(sums, NARROW_BITS));
    }
}

AVX2 static void down_floats(const uint8_t *const *rows, const Weight *weights, ptrdiff_t count,
                             uint8_t *to, ptrdiff_t bytes) {
    for (ptrdiff_t x = 0; x < bytes; x += 32) {
        __m256 sum = _mm256_setzero_ps();
        for (ptrdiff_t k = 0; k < count; k++)
            sum += _mm256_castsi256_ps(load_vector(rows[k] + x)) * weights[k].real;
        store_vector(to + x, _mm256_castps_si256(sum));
    }
}

AVX2 int down_avx2(const uint8_t *const *rows, const Weight *weights, ptrdiff_t count, uint8_t *to,
                   ptrdiff_t bytes, int real) {
    if (real) return down_floats(rows, weights, count, to, bytes), 1;
    switch ((count + 1) / 2) {
    case 1: down_bytes(rows, weights, count, to, bytes, 1); break;
    case 2: down_bytes(rows, weights, count, to, bytes, 2); break;
    case 3: down_bytes(rows, weights, count, to, bytes, 3); break;
    default: down_bytes(rows, weights, count, to, bytes, (count + 1) / 2);
    }
    return 1;
}

#endif
