/* Eight points at a time. Pixels are fetched with plain loads, because the gather instructions
 * are slow on many processors. */
#include "blocks_avx2.h"
#include "sample.h"
#include "sums_avx2.h"

#if HAVE_AVX2

typedef int32_t Ints __attribute__((vector_size(32)));

typedef struct {
    const uint8_t *data;
    int32_t height, width, stride;
    int32_t size; /* the bytes from `data` to the image's end */
} Source;

AVX2 SPECIALISED Ints splat(int32_t value) { return (Ints)_mm256_set1_epi32(value); }
AVX2 SPECIALISED Ints ints_at(const int32_t *values) { return (Ints)load_vector(values); }
AVX2 SPECIALISED int lanes_set(Ints mask) { return _mm256_movemask_ps((__m256)mask); }

AVX2 SPECIALISED Ints within(Ints values, int32_t low, int32_t high) {
    __m256i raised = _mm256_max_epi32((__m256i)values, _mm256_set1_epi32(low));
    return (Ints)_mm256_min_epi32(raised, _mm256_set1_epi32(high));
}

/* Two signed 16-bit numbers in each 32 bits. */
AVX2 SPECIALISED __m256i paired(Ints low, Ints high) {
    return _mm256_blend_epi16((__m256i)low, _mm256_slli_epi32((__m256i)high, 16), 0xAA);
}

/* The points at which `rows` rows of `bytes` bytes would run past the image's end. */
AVX2 SPECIALISED Ints overruns(const Source *src, Ints offsets, int rows, int bytes) {
    return offsets > src->size - bytes - (src->stride > 0 ? (rows - 1) * src->stride : 0);
}

/* Reading offsets back from memory is faster than extracting each from a vector. */
AVX2 SPECIALISED void spill(int32_t at[8], Ints offsets) {
    store_vector(at, (__m256i)offsets);
    __asm__("" : "+m"(*(int32_t(*)[8])at));
}

AVX2 SPECIALISED __m256i four_bytes(const uint8_t *from) {
    int32_t value;
    memcpy(&value, from, sizeof value);
    return _mm256_set1_epi32(value);
}

AVX2 SPECIALISED __m256i eight_bytes(const uint8_t *from) {
    int64_t value;
    memcpy(&value, from, sizeof value);
    return _mm256_set1_epi64x(value);
}

AVX2 SPECIALISED __m256i gather_fours(const uint8_t *base, const int32_t at[8]) {
#define TWO(i) _mm256_blend_epi32(four_bytes(base + at[i]), four_bytes(base + at[i + 1]), 0xAA)
    return _mm256_blend_epi32(_mm256_blend_epi32(TWO(0), TWO(2), 0xCC),
                              _mm256_blend_epi32(TWO(4), TWO(6), 0xCC), 0xF0);
}

/* Points 0 and 1 in the low lane, and points 4 and 5 in the high one. */
AVX2 SPECIALISED __m256i gather_eights(const uint8_t *base, const int32_t *at) {
    return _mm256_blend_epi32(
        _mm256_blend_epi32(eight_bytes(base + at[0]), eight_bytes(base + at[1]), 0xCC),
        _mm256_blend_epi32(eight_bytes(base + at[4]), eight_bytes(base + at[5]), 0xCC), 0xF0);
}

/* Each of these writes the points from i to i + 7, or returns 0 to leave them to portable code. */

AVX2 SPECIALISED int nearest_block(const Source *src, const Points *points, int i, uint8_t *to, int size) {
    Ints x = ints_at(points->x.whole + i) + (ints_at(points->x.fraction + i) >> (FRACTION_BITS - 1));
    Ints y = ints_at(points->y.whole + i) + (ints_at(points->y.fraction + i) >> (FRACTION_BITS - 1));
    Ints offsets = within(y, 0, src->height - 1) * src->stride + within(x, 0, src->width - 1) * size;
    if (lanes_set(overruns(src, offsets, 1, 4))) return 0;
    int32_t at[8];
    spill(at, offsets);
    store_packed(to, transpose_block(gather_fours(src->data, at)), size);
    return 1;
}

/* The first of two taps, and the weight of the second. Past an edge the taps move inside, and all
 * the weight goes to the edge. */
AVX2 SPECIALISED Ints two_taps(const Coordinates *axis, int i, int32_t length, Ints *weight) {
    Ints whole = ints_at(axis->whole + i), first = within(whole, 0, length - 2);
    Ints fraction = ints_at(axis->fraction + i) >> (FRACTION_BITS - SAMPLE_BITS);
    *weight = (fraction & (whole == first)) | (splat(1 << SAMPLE_BITS) & (whole > first));
    return first;
}

/* Adds one row's two taps to the sum of each channel. */
AVX2 SPECIALISED void add_row(__m256i sums[4], const uint8_t *row, const int32_t at[8],
                              __m256i weights, int channels) {
    if (channels <= 2) {
        __m256i bytes = gather_fours(row, at);
        for (int c = 0; c < channels; c++) {
            Ints pick = ((Ints){0, 4, 8, 12, 0, 4, 8, 12} + c) * 0x10001 + (channels << 16);
            __m256i values = _mm256_shuffle_epi8(bytes, (__m256i)pick | _mm256_set1_epi16(INT16_MIN));
            sums[c] = add_products(sums[c], values, weights);
        }
        return;
    }
    /* Each pixel's pairs of bytes, a channel at a time, for two pixels a lane. */
    int n = channels;
    __m256i pick = BOTH_LANES(0, n, 8, 8 + n, 1, 1 + n, 9, 9 + n, 2, 2 + n, 10, 10 + n, 3, 3 + n, 11, 11 + n);
    __m256i first = _mm256_shuffle_epi8(gather_eights(row, at), pick);
    __m256i second = _mm256_shuffle_epi8(gather_eights(row, at + 2), pick);
    __m256i halves[2] = {_mm256_unpacklo_epi32(first, second), _mm256_unpackhi_epi32(first, second)};
    for (int c = 0; c < channels; c++) {
        __m256i zero = _mm256_setzero_si256(), half = halves[c / 2];
        __m256i values = c % 2 ? _mm256_unpackhi_epi8(half, zero) : _mm256_unpacklo_epi8(half, zero);
        sums[c] = add_products(sums[c], values, weights);
    }
}

AVX2 SPECIALISED int bilinear_block(const Source *src, const Points *points, int i, uint8_t *to,
                                    int channels) {
    Ints right, down;
    Ints offsets = two_taps(&points->y, i, src->height, &down) * src->stride +
                   two_taps(&points->x, i, src->width, &right) * channels;
    if (lanes_set(overruns(src, offsets, 2, channels <= 2 ? 4 : 8))) return 0;
    int32_t at[8];
    spill(at, offsets);
    Ints both = ((Ints)_mm256_madd_epi16((__m256i)right, (__m256i)down) + (1 << (SAMPLE_BITS - 1))) >> SAMPLE_BITS;
    __m256i sums[4] = {0};
    add_row(sums, src->data, at, paired((1 << SAMPLE_BITS) - right - down + both, right - both), channels);
    add_row(sums, src->data + src->stride, at, paired(down - both, both), channels);
    store_packed(to, to_bytes(sums, SAMPLE_BITS), channels);
    return 1;
}

/* The four weights of each point, as two pairs. */
AVX2 SPECIALISED void cubic_pairs(const Coordinates *axis, int i, __m256i pairs[2]) {
    __m256 d = _mm256_cvtepi32_ps(load_vector(axis->fraction + i)) * (1.0f / (1 << FRACTION_BITS));
    __m256 real[4] = CUBIC_WEIGHTS(d);
    Ints fixed[4];
    for (int k = 0; k < 4; k++) fixed[k] = (Ints)_mm256_cvtps_epi32(real[k] * (float)(1 << SAMPLE_BITS));
    pairs[0] = paired(fixed[0], (1 << SAMPLE_BITS) - fixed[0] - fixed[2] - fixed[3]);
    pairs[1] = paired(fixed[2], fixed[3]);
}

/* The 4 by 4 pixels from (x, y) on, with the edge repeated, in rows of 16 bytes. */
SPECIALISED void copy_patch(uint8_t patch[64], const Source *src, int32_t x, int32_t y, int channels) {
    for (int r = 0; r < 4; r++) {
        const uint8_t *row = src->data + clamp(y + r, 0, src->height - 1) * src->stride;
        for (int k = 0; k < 4; k++)
            memcpy(patch + 16 * r + k * channels, row + clamp(x + k, 0, src->width - 1) * channels,
                   (size_t)channels);
    }
}

AVX2 SPECIALISED int bicubic_block(const Source *src, const Points *points, int i, uint8_t *to,
                                   int channels) {
    Ints x = ints_at(points->x.whole + i) - 1, y = ints_at(points->y.whole + i) - 1;
    Ints inner_x = within(x, 0, src->width - 4), inner_y = within(y, 0, src->height - 4);
    Ints offsets = inner_y * src->stride + inner_x * channels;
    int at_edge = lanes_set((x != inner_x) | (y != inner_y) | overruns(src, offsets, 4, 16));
    int32_t at[8];
    spill(at, offsets);
    const uint8_t *corners[8];
    ptrdiff_t strides[8];
    uint8_t patches[8][64];
    for (int p = 0; p < 8; p++) corners[p] = src->data + at[p], strides[p] = src->stride;
    for (; at_edge; at_edge &= at_edge - 1) {
        int p = __builtin_ctz((unsigned)at_edge);
        copy_patch(patches[p], src, points->x.whole[i + p] - 1, points->y.whole[i + p] - 1, channels);
        corners[p] = patches[p], strides[p] = 16;
    }

    __m256i across[2], down[2], totals[4];
    cubic_pairs(&points->x, i, across);
    cubic_pairs(&points->y, i, down);
#pragma GCC unroll 4
    for (int p = 0; p < 4; p++) {
        __m256i own = _mm256_set1_epi32(0x03020100 + 0x04040404 * p), sums[4];
        for (int r = 0; r < 4; r++) {
            __m256i bytes = load_lanes(corners[p] + r * strides[p], corners[p + 4] + r * strides[p + 4]);
            sums[r] = _mm256_setzero_si256();
            for (int k = 0; k < 2; k++)
                sums[r] = add_products(sums[r], _mm256_shuffle_epi8(bytes, pairing(2 * k, channels)),
                                       _mm256_shuffle_epi8(across[k], own));
        }
        totals[p] = _mm256_setzero_si256();
        for (int k = 0; k < 2; k++) {
            __m256i rows = _mm256_blend_epi16(_mm256_srli_epi32(sums[2 * k], DROPPED_BITS),
                                              _mm256_slli_epi32(sums[2 * k + 1], 16 - DROPPED_BITS), 0xAA);
            totals[p] = add_products(totals[p], rows, _mm256_shuffle_epi8(down[k], own));
        }
    }
    store_packed(to, transpose_block(to_bytes(totals, CUBIC_BITS)), channels);
    return 1;
}

AVX2 SPECIALISED void sample_blocks(const Image *image, const Points *points, int start, int stop,
                                    uint8_t *to, Interpolation interpolation, int size) {
    const Source src = {image->data, (int32_t)image->height, (int32_t)image->width,
                        (int32_t)image->row_stride, (int32_t)(end_of(image) - image->data)};
    for (int next = start; next < stop; next += 8) {
        int i = next < stop - 8 ? next : stop - 8;
        int done = interpolation == SAMPLE_NEAREST    ? nearest_block(&src, points, i, to + i * size, size)
                   : interpolation == SAMPLE_BILINEAR ? bilinear_block(&src, points, i, to + i * size, size)
                                                      : bicubic_block(&src, points, i, to + i * size, size);
        if (!done) sample_portably(image, points, i, i + 8, to, interpolation);
    }
}

AVX2 SPECIALISED void sample_sized(const Image *src, const Points *points, int start, int stop,
                                   uint8_t *to, Interpolation interpolation) {
    switch (src->pixel_stride) {
    case 1: sample_blocks(src, points, start, stop, to, interpolation, 1); break;
    case 2: sample_blocks(src, points, start, stop, to, interpolation, 2); break;
    case 3: sample_blocks(src, points, start, stop, to, interpolation, 3); break;
    default: sample_blocks(src, points, start, stop, to, interpolation, 4);
    }
}

AVX2 int sample_avx2(const Image *src, const Points *points, int start, int stop, uint8_t *to,
                     Interpolation interpolation) {
    ptrdiff_t extent = src->height * larger(src->row_stride, -src->row_stride);
    if (stop - start < 8 || src->height < 4 || src->width < 4 || extent > INT32_MAX / 2) return 0;
    if (src->pixel_stride > 4 || (src->item_size != 1 && interpolation != SAMPLE_NEAREST)) return 0;
    switch (interpolation) {
    case SAMPLE_NEAREST: sample_sized(src, points, start, stop, to, SAMPLE_NEAREST); break;
    case SAMPLE_BILINEAR: sample_sized(src, points, start, stop, to, SAMPLE_BILINEAR); break;
    default: sample_sized(src, points, start, stop, to, SAMPLE_BICUBIC);
    }
    return 1;
}

#endif
