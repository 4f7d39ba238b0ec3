#include "resize.h"

#if HAVE_NEON
#include <arm_neon.h>

/* The taps serve as they are: a narrow weight is the low half of its 32 bits. */
struct Across {
    const Taps *taps;
    Row layout;
};

Across *plan_across_vectors(const Taps *taps, Row *layout) {
    if (layout->item_size != 1 || taps->bits != NARROW_BITS) return NULL;
    if (layout->channels != 3 && layout->channels != 4) return NULL;
    Across *plan = malloc(sizeof *plan);
    if (plan) *plan = (Across){taps, *layout};
    return plan;
}

SPECIALISED int16x8_t widened(uint8x8_t bytes) { return vreinterpretq_s16_u16(vmovl_u8(bytes)); }

/* Rounds four vectors of sums to bytes. */
SPECIALISED uint8x16_t to_bytes(const int32x4_t sums[4]) {
    uint16x8_t low =
        vqrshrun_high_n_s32(vqrshrun_n_s32(sums[0], NARROW_BITS), sums[1], NARROW_BITS);
    uint16x8_t high =
        vqrshrun_high_n_s32(vqrshrun_n_s32(sums[2], NARROW_BITS), sums[3], NARROW_BITS);
    return vqmovn_high_u16(vqmovn_u16(low), high);
}

/* Adds two neighbouring pixels, weighted, to the sums of an output's channels. */
SPECIALISED int32x4_t add_pair(int32x4_t sums, const uint8_t *pixels, int16x4_t weights,
                               int channels) {
    int16x8_t values = widened(vld1_u8(pixels));
    int16x4_t second =
        channels == 3 ? vget_low_s16(vextq_s16(values, values, 3)) : vget_high_s16(values);
    return vmlal_lane_s16(vmlal_lane_s16(sums, vget_low_s16(values), weights, 0), second, weights,
                          2);
}

/* Stores pixels x to x + 7 of a row that is planar or packed. */
SPECIALISED void store_block(const Row *to, uint8_t *row, ptrdiff_t x, const int32x4_t sums[8],
                             int channels) {
    uint8x16_t first = to_bytes(sums), second = to_bytes(sums + 4);
    uint8x16_t even = vuzp1q_u8(first, second), odd = vuzp2q_u8(first, second);
    uint8x16_t low = vuzp1q_u8(even, odd), high = vuzp2q_u8(even, odd);
    uint8x8_t planes[4] = {vget_low_u8(low), vget_high_u8(low), vget_low_u8(high),
                           vget_high_u8(high)};
    if (to->pixel_stride == 1)
        for (int c = 0; c < channels; c++) vst1_u8(row + c * to->channel_stride + x, planes[c]);
    else if (channels == 3)
        vst3_u8(row + 3 * x, ((uint8x8x3_t){{planes[0], planes[1], planes[2]}}));
    else
        vst4_u8(row + 4 * x, ((uint8x8x4_t){{planes[0], planes[1], planes[2], planes[3]}}));
}

SPECIALISED void across_pixels(const Across *plan, const uint8_t *const from[2],
                               uint8_t *const to[2], ptrdiff_t ahead, int channels) {
    Taps taps = *plan->taps;
    Row layout = plan->layout;
    for (ptrdiff_t x = 0; x < taps.outputs; x += 8) {
        int32x4_t sums[2][8];
        for (int r = 0; r < 2; r++) fetch(from[r] + taps.first[x] * channels, ahead);
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) {
            ptrdiff_t output = smaller(x + i, taps.outputs - 1), at = taps.first[output] * channels;
            const Weight *weights = taps.weights + output * taps.stride;
            sums[0][i] = sums[1][i] = vdupq_n_s32(0);
            for (ptrdiff_t k = 0; k < taps.most; k += 2, at += 2 * channels) {
                int16x4_t pair = vreinterpret_s16_s32(vld1_s32(&weights[k].fixed));
                for (int r = 0; r < 2; r++)
                    sums[r][i] = add_pair(sums[r][i], from[r] + at, pair, channels);
            }
        }
        for (int r = 0; r < 2; r++) store_block(&layout, to[r], x, sums[r], channels);
    }
}

int across_vectors(const Across *plan, const uint8_t *const from[2], uint8_t *const to[2],
                   ptrdiff_t ahead) {
    if (plan->layout.channels == 3)
        across_pixels(plan, from, to, ahead, 3);
    else
        across_pixels(plan, from, to, ahead, 4);
    return 1;
}

int down_bytes_vectors(const uint8_t *const *rows, const Weight *weights, ptrdiff_t count,
                       uint8_t *to, ptrdiff_t bytes) {
    for (ptrdiff_t next = 0; next < bytes; next += 32) {
        ptrdiff_t x = smaller(next, bytes - 32);
        int32x4_t sums[8];
        for (int i = 0; i < 8; i++) sums[i] = vdupq_n_s32(0);
        for (ptrdiff_t k = 0; k < count; k++) {
            int16_t weight = (int16_t)weights[k].fixed;
            for (int i = 0; i < 8; i += 2) {
                int16x8_t values = widened(vld1_u8(rows[k] + x + 4 * i));
                sums[i] = vmlal_n_s16(sums[i], vget_low_s16(values), weight);
                sums[i + 1] = vmlal_high_n_s16(sums[i + 1], values, weight);
            }
        }
        vst1q_u8(to + x, to_bytes(sums));
        vst1q_u8(to + x + 16, to_bytes(sums + 4));
    }
    return 1;
}

#endif
