/* Eight points at a time. */
#include "blocks_avx2.h"
#include "gather_avx2.h"
#include "sample.h"
#include "sums_avx2.h"

#if HAVE_AVX2

/* Two signed 16-bit numbers in each 32 bits. */
AVX2 SPECIALISED __m256i paired(Ints low, Ints high) {
    return _mm256_blend_epi16((__m256i)low, _mm256_slli_epi32((__m256i)high, 16), 0xAA);
}

/* Finding all offsets before fetching any pixel keeps each loop's chain of dependencies short,
 * and the processor then overlaps far more of the blocks. */
AVX2 SPECIALISED int sample_nearest(const Image *image, const Points *points, int start, int stop,
                                    uint8_t *to, int size) {
    const Source src = source_of(image);
    int32_t at[RUN];
    Ints unsafe = {0};
    for (int next = start; next < stop; next += 8) {
        int i = block_start(next, stop);
        Ints x =
            ints_at(points->x.whole + i) + (ints_at(points->x.fraction + i) >> (FRACTION_BITS - 1));
        Ints y =
            ints_at(points->y.whole + i) + (ints_at(points->y.fraction + i) >> (FRACTION_BITS - 1));
        Ints offsets =
            within(y, 0, src.height - 1) * src.stride + within(x, 0, src.width - 1) * size;
        if (size == 3) unsafe |= overruns(&src, offsets, 1, 4);
        store_vector(at + i, (__m256i)offsets);
    }
    if (lanes_set(unsafe)) return 0;
    fetch_pixels(src.data, at, start, stop, to, size);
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

static inline int bytes_loaded(int channels) { return channels <= 2 ? 4 : 8; }

/* Adds one row's two taps to the sum of each channel. */
AVX2 SPECIALISED void add_row(__m256i sums[4], const uint8_t *row, const int32_t at[8],
                              __m256i weights, int channels) {
    if (channels <= 2) {
        __m256i bytes = gather_fours(row, at);
        for (int c = 0; c < channels; c++) {
            Ints pick = ((Ints){0, 4, 8, 12, 0, 4, 8, 12} + c) * 0x10001 + (channels << 16);
            __m256i values =
                _mm256_shuffle_epi8(bytes, (__m256i)pick | _mm256_set1_epi16(INT16_MIN));
            sums[c] = add_products(sums[c], values, weights);
        }
        return;
    }
    /* Each pixel's pairs of bytes, a channel at a time, for two pixels a lane. */
    int n = channels;
    __m256i pick =
        BOTH_LANES(0, n, 8, 8 + n, 1, 1 + n, 9, 9 + n, 2, 2 + n, 10, 10 + n, 3, 3 + n, 11, 11 + n);
    __m256i first = _mm256_shuffle_epi8(gather_eights(row, at), pick);
    __m256i second = _mm256_shuffle_epi8(gather_eights(row, at + 2), pick);
    __m256i halves[2] = {_mm256_unpacklo_epi32(first, second),
                         _mm256_unpackhi_epi32(first, second)};
    for (int c = 0; c < channels; c++) {
        __m256i zero = _mm256_setzero_si256(), half = halves[c / 2];
        __m256i values =
            c % 2 ? _mm256_unpackhi_epi8(half, zero) : _mm256_unpacklo_epi8(half, zero);
        sums[c] = add_products(sums[c], values, weights);
    }
}

AVX2 SPECIALISED int sample_bilinear(const Image *image, const Points *points, int start, int stop,
                                     uint8_t *to, int channels) {
    const Source src = source_of(image);
    const int32_t one = 1 << SAMPLE_BITS;
    int32_t at[RUN], upper[RUN], lower[RUN];
    Ints unsafe = {0};
    for (int next = start; next < stop; next += 8) {
        int i = block_start(next, stop);
        Ints right, down;
        Ints offsets = two_taps(&points->y, i, src.height, &down) * src.stride +
                       two_taps(&points->x, i, src.width, &right) * channels;
        Ints both =
            ((Ints)_mm256_madd_epi16((__m256i)right, (__m256i)down) + one / 2) >> SAMPLE_BITS;
        unsafe |= overruns(&src, offsets, 2, bytes_loaded(channels));
        store_vector(at + i, (__m256i)offsets);
        store_vector(upper + i, paired(one - right - down + both, right - both));
        store_vector(lower + i, paired(down - both, both));
    }
    int careful = lanes_set(unsafe);
    for (int next = start; next < stop; next += 8) {
        int i = block_start(next, stop);
        if (careful && lanes_set(overruns(&src, ints_at(at + i), 2, bytes_loaded(channels)))) {
            sample_portably(image, points, i, i + 8, to, SAMPLE_BILINEAR);
            continue;
        }
        __m256i sums[4] = {0};
        add_row(sums, src.data, at + i, load_vector(upper + i), channels);
        add_row(sums, src.data + src.stride, at + i, load_vector(lower + i), channels);
        store_packed(to + i * channels, to_bytes(sums, SAMPLE_BITS), channels);
    }
    return 1;
}

/* The four weights of each point, as two pairs. */
AVX2 SPECIALISED void cubic_pairs(const Coordinates *axis, int i, __m256i pairs[2]) {
    __m256 d = real_fractions(axis->fraction + i);
    __m256 real[4] = CUBIC_WEIGHTS(d);
    Ints fixed[4];
    for (int k = 0; k < 4; k++)
        fixed[k] = (Ints)_mm256_cvtps_epi32(real[k] * (float)(1 << SAMPLE_BITS));
    pairs[0] = paired(fixed[0], (1 << SAMPLE_BITS) - fixed[0] - fixed[2] - fixed[3]);
    pairs[1] = paired(fixed[2], fixed[3]);
}

/* The 4 by 4 pixels from (x, y) on, with the edge repeated, in rows of 16 bytes. */
SPECIALISED void copy_patch(uint8_t patch[64], const Source *src, int32_t x, int32_t y,
                            int channels) {
    for (int r = 0; r < 4; r++) {
        const uint8_t *row = src->data + clamp(y + r, 0, src->height - 1) * src->stride;
        for (int k = 0; k < 4; k++)
            memcpy(patch + 16 * r + k * channels, row + clamp(x + k, 0, src->width - 1) * channels,
                   (size_t)channels);
    }
}

AVX2 SPECIALISED void bicubic_block(const Source *src, const Points *points, int i, uint8_t *to,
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
        copy_patch(patches[p], src, points->x.whole[i + p] - 1, points->y.whole[i + p] - 1,
                   channels);
        corners[p] = patches[p], strides[p] = 16;
    }

    __m256i across[2], down[2], totals[4];
    cubic_pairs(&points->x, i, across);
    cubic_pairs(&points->y, i, down);
#pragma GCC unroll 4
    for (int p = 0; p < 4; p++) {
        __m256i own = _mm256_set1_epi32(0x03020100 + 0x04040404 * p), sums[4];
        for (int r = 0; r < 4; r++) {
            __m256i bytes =
                load_lanes(corners[p] + r * strides[p], corners[p + 4] + r * strides[p + 4]);
            sums[r] = _mm256_setzero_si256();
            for (int k = 0; k < 2; k++)
                sums[r] =
                    add_products(sums[r], _mm256_shuffle_epi8(bytes, pairing(2 * k, channels)),
                                 _mm256_shuffle_epi8(across[k], own));
        }
        totals[p] = _mm256_setzero_si256();
        for (int k = 0; k < 2; k++) {
            __m256i rows =
                _mm256_blend_epi16(_mm256_srli_epi32(sums[2 * k], DROPPED_BITS),
                                   _mm256_slli_epi32(sums[2 * k + 1], 16 - DROPPED_BITS), 0xAA);
            totals[p] = add_products(totals[p], rows, _mm256_shuffle_epi8(down[k], own));
        }
    }
    store_packed(to, transpose_block(to_bytes(totals, CUBIC_BITS)), channels);
}

AVX2 SPECIALISED int sample_sized(const Image *image, const Points *points, int start, int stop,
                                  uint8_t *to, Interpolation interpolation, int size) {
    if (interpolation == SAMPLE_NEAREST)
        return sample_nearest(image, points, start, stop, to, size);
    if (interpolation == SAMPLE_BILINEAR)
        return sample_bilinear(image, points, start, stop, to, size);
    const Source src = source_of(image);
    for (int next = start; next < stop; next += 8)
        bicubic_block(&src, points, block_start(next, stop), to + block_start(next, stop) * size,
                      size);
    return 1;
}

AVX2 int sample_avx2(const Image *src, const Points *points, int start, int stop, uint8_t *to,
                     Interpolation interpolation) {
    if (stop - start < 8 || src->height < 4 || src->width < 4 || !has_short_offsets(src)) return 0;
    if (interpolation != SAMPLE_NEAREST && src->item_size != 1)
        return interpolation == SAMPLE_BILINEAR &&
               bilinear_floats_avx2(src, points, start, stop, to);
    switch (src->pixel_stride) {
    case 1: return sample_sized(src, points, start, stop, to, interpolation, 1);
    case 2: return sample_sized(src, points, start, stop, to, interpolation, 2);
    case 3: return sample_sized(src, points, start, stop, to, interpolation, 3);
    case 4: return sample_sized(src, points, start, stop, to, interpolation, 4);
    case 8:
        return interpolation == SAMPLE_NEAREST && sample_nearest(src, points, start, stop, to, 8);
    case 12:
        return interpolation == SAMPLE_NEAREST && sample_nearest(src, points, start, stop, to, 12);
    default: return 0;
    }
}

#endif
