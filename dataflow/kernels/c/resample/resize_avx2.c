#include "across_avx2.h"
#include "blocks_avx2.h"
#include "short_sums_avx2.h"
#include "sums_avx2.h"

#if HAVE_AVX2

static int32_t pair_of(const Weight *weights) {
    return (int32_t)((uint32_t)weights[1].fixed << 16 | (uint16_t)weights[0].fixed);
}

static int is_mean_of_two(const Weight *weights, ptrdiff_t count) {
    return count == 2 && weights[0].fixed == weights[1].fixed;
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

static int averages_pairs(const Taps *taps) {
    for (ptrdiff_t x = 0; x < taps->outputs; x++)
        if (taps->first[x] != 2 * x ||
            !is_mean_of_two(taps->weights + x * taps->stride, taps->count[x]))
            return 0;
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

AVX2 Across *plan_across_vectors(const Taps *taps, Row *layout) {
    int real = layout->item_size == 4;
    ptrdiff_t size = layout->channels * layout->item_size;
    if (layout->channels > 4 || taps->high - taps->low > INT32_MAX / 16) return NULL;
    if (!real && taps->bits != NARROW_BITS) return NULL;
    int halves = !real && averages_pairs(taps);
    Across *plan = halves ? NULL : plan_planes_avx2(taps, layout);
    if (plan) return plan;
    ptrdiff_t blocks = (taps->outputs + 7) / 8, pairs = (taps->most + 1) / 2;
    /* The plan itself, then for each block its weights and one vector's worth of offsets. */
    plan = allocate(sizeof *plan / 32 + blocks * (4 * pairs + 1), 32);
    if (!plan) return NULL;
    *plan = (Across){taps, *layout, blocks, pairs, .halves = halves,
                     .offsets = (int32_t *)(plan->vectors + 4 * pairs * blocks)};
    if (halves) return plan;
    for (ptrdiff_t x = 0; x < 8 * blocks; x++)
        plan->offsets[x] = (int32_t)(taps->first[smaller(x, taps->outputs - 1)] * size);
    if (real && layout->channels == 1) plan_grey_floats_avx2(plan);
    if (real) return plan;
    plan->dense = layout->channels == 1 && neighbours_share_a_load(plan->offsets, 8 * blocks);
    if (plan->dense)
        plan_dense(plan);
    else
        plan_pixels(plan);
    return plan;
}

AVX2 static void across_dense(const Across *plan, const uint8_t *const from[2],
                              uint8_t *const to[2]) {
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
                                    uint8_t *const to_rows[2], ptrdiff_t ahead, int channels,
                                    ptrdiff_t pairs) {
    const uint8_t *from[2] = {from_rows[0], from_rows[1]};
    Row to[2] = {plan->layout, plan->layout};
    to[0].data = to_rows[0], to[1].data = to_rows[1];
    const __m256i *weights = plan->vectors, near = pairing(0, channels), far = pairing(2, channels);
    const int32_t *offsets = plan->offsets;
    ptrdiff_t width = 8 * plan->blocks;
    for (ptrdiff_t x = 0; x < width; x += 8) {
        __m256i sums[2][4];
        for (int r = 0; r < 2; r++) fetch(from[r] + offsets[x], ahead);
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
        for (int r = 0; r < 2; r++)
            store_block(&to[r], x, transpose_block(to_bytes(sums[r], NARROW_BITS)), channels);
    }
}

AVX2 SPECIALISED void across_halves(Row to, const uint8_t *from, int channels) {
    /* Each lane makes two outputs: the first or the last two of its four in the block. */
    int n = 2 * channels;
    __m256i pick =
        BOTH_LANES(0, n, 0, n, 1, 1 + n, 1, 1 + n, 2, 2 + n, 2, 2 + n, 3, 3 + n, 3, 3 + n);
    for (ptrdiff_t x = 0; x < to.width; x += 8) {
        if (channels == 1) {
            __m128i sums =
                _mm_maddubs_epi16(_mm_loadu_si128((const void *)(from + 2 * x)), _mm_set1_epi8(1));
            sums = _mm_avg_epu16(sums, _mm_setzero_si128());
            _mm_storel_epi64((void *)(to.data + x), _mm_packus_epi16(sums, sums));
            continue;
        }
        __m256i means[2];
        for (int i = 0; i < 2; i++) {
            const uint8_t *low = from + (x + 2 * i) * n, *high = low + 4 * n;
            means[i] =
                _mm256_avg_epu8(load_lanes(low, high), load_lanes(low + channels, high + channels));
            means[i] = _mm256_shuffle_epi8(means[i], pick);
        }
        store_block(&to, x, _mm256_blend_epi16(means[0], means[1], 0xAA), channels);
    }
}

AVX2 static void halve_rows(const Across *plan, const uint8_t *const from[2],
                            uint8_t *const to[2]) {
    for (int r = 0; r < 2; r++) {
        Row row = plan->layout;
        row.data = to[r];
        switch (row.channels) {
        case 1: across_halves(row, from[r], 1); break;
        case 3: across_halves(row, from[r], 3); break;
        default: across_halves(row, from[r], (int)row.channels);
        }
    }
}

AVX2 int across_vectors(const Across *plan, const uint8_t *const from[2], uint8_t *const to[2],
                        ptrdiff_t ahead) {
    if (plan->layout.item_size == 4)
        across_floats_avx2(plan, from, to, ahead);
    else if (plan->halves)
        halve_rows(plan, from, to);
    else if (plan->planes)
        across_packed_avx2(plan, from, to, ahead);
    else if (plan->dense)
        across_dense(plan, from, to);
    else if (plan->layout.channels != 3)
        across_pixels(plan, from, to, ahead, (int)plan->layout.channels, plan->pairs);
    else
        switch (plan->pairs) {
        case 1: across_pixels(plan, from, to, ahead, 3, 1); break;
        case 2: across_pixels(plan, from, to, ahead, 3, 2); break;
        case 3: across_pixels(plan, from, to, ahead, 3, 3); break;
        case 4: across_pixels(plan, from, to, ahead, 3, 4); break;
        default: across_pixels(plan, from, to, ahead, 3, plan->pairs);
        }
    return 1;
}

AVX2 SPECIALISED void down_bytes(const uint8_t *const *given, const Weight *weights,
                                 ptrdiff_t count, uint8_t *to, ptrdiff_t bytes, ptrdiff_t pairs) {
    /* Local copies stay in registers when `pairs` is a small constant. */
    const uint8_t *rows[2 * WIDE_RADIUS + 2];
    __m256i factors[WIDE_RADIUS + 1], zero = _mm256_setzero_si256();
    for (ptrdiff_t k = 0; k < pairs; k++) {
        rows[2 * k] = given[2 * k];
        rows[2 * k + 1] = given[smaller(2 * k + 1, count - 1)];
        factors[k] = _mm256_set1_epi32(pair_of(weights + 2 * k));
    }
    for (ptrdiff_t next = 0; next < bytes; next += 32) {
        ptrdiff_t x = smaller(next, bytes - 32);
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

/* Returns whether the weights suit short sums. */
AVX2 SPECIALISED int down_short(const uint8_t *const *given, const Weight *weights, int count,
                                uint8_t *to, ptrdiff_t bytes) {
    SplitWeights split;
    if (!split_weights(weights, count, &split)) return 0;
    const uint8_t *rows[SHORT_TAPS];
    __m256i coarse[SHORT_TAPS / 2], fine[SHORT_TAPS / 2];
    for (int k = 0; k < SHORT_TAPS; k++) rows[k] = given[smaller(k, count - 1)];
    for (int k = 0; k < SHORT_TAPS / 2; k++) {
        coarse[k] = _mm256_set1_epi16((int16_t)split.coarse[k]);
        fine[k] = _mm256_set1_epi16((int16_t)split.fine[k]);
    }
    int pairs = (count + 1) / 2;
    for (ptrdiff_t next = 0; next < bytes; next += 32) {
        ptrdiff_t x = smaller(next, bytes - 32);
        __m256i low[SHORT_TAPS / 2], high[SHORT_TAPS / 2];
        for (int k = 0; k < pairs; k++) {
            __m256i a = load_vector(rows[2 * k] + x), b = load_vector(rows[2 * k + 1] + x);
            low[k] = _mm256_unpacklo_epi8(a, b), high[k] = _mm256_unpackhi_epi8(a, b);
        }
        store_vector(to + x, _mm256_packus_epi16(short_sums(low, coarse, fine, pairs),
                                                 short_sums(high, coarse, fine, pairs)));
    }
    return 1;
}

AVX2 int down_bytes_vectors(const uint8_t *const *rows, const Weight *weights, ptrdiff_t count,
                            uint8_t *to, ptrdiff_t bytes) {
    if (is_mean_of_two(weights, count)) {
        const uint8_t *a = rows[0], *b = rows[1];
        for (ptrdiff_t next = 0; next < bytes; next += 32) {
            ptrdiff_t x = smaller(next, bytes - 32);
            store_vector(to + x, _mm256_avg_epu8(load_vector(a + x), load_vector(b + x)));
        }
        return 1;
    }
    if ((count == 2 && down_short(rows, weights, 2, to, bytes)) ||
        (count == 3 && down_short(rows, weights, 3, to, bytes)) ||
        (count == 4 && down_short(rows, weights, 4, to, bytes)))
        return 1;
    switch ((count + 1) / 2) {
    case 1: down_bytes(rows, weights, count, to, bytes, 1); break;
    case 2: down_bytes(rows, weights, count, to, bytes, 2); break;
    case 3: down_bytes(rows, weights, count, to, bytes, 3); break;
    default: down_bytes(rows, weights, count, to, bytes, (count + 1) / 2);
    }
    return 1;
}

#endif
