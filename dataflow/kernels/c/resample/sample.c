#include "sample.h"

#include "copy.h"

static void sample_nearest(const Image *src, const Points *points, int start, int stop,
                           uint8_t *to) {
    ptrdiff_t offsets[RUN], size = src->pixel_stride;
    for (int i = start; i < stop; i++)
        offsets[i] = clamp(nearest(&points->y, i), 0, src->height - 1) * src->row_stride +
                     clamp(nearest(&points->x, i), 0, src->width - 1) * size;
    gather_pixels(to + start * size, src->data, offsets + start, stop - start, size);
}

/* Where the `taps` by `taps` pixels around a point lie: rows, and items within a row. */
typedef struct {
    const uint8_t *rows[4];
    ptrdiff_t columns[4];
} Patch;

SPECIALISED Patch patch_at(const Image *src, const Points *points, int i, int taps,
                           ptrdiff_t channels) {
    Patch patch;
    for (int k = 0; k < taps; k++) {
        ptrdiff_t y = points->y.whole[i] + k + 1 - taps / 2,
                  x = points->x.whole[i] + k + 1 - taps / 2;
        patch.rows[k] = src->data + clamp(y, 0, src->height - 1) * src->row_stride;
        patch.columns[k] = clamp(x, 0, src->width - 1) * channels;
    }
    return patch;
}

static inline float real_fraction(int32_t fraction) {
    return (float)fraction * (1.0f / (1 << FRACTION_BITS));
}

SPECIALISED void bilinear_bytes(Patch at, int32_t fx, int32_t fy, uint8_t *to, ptrdiff_t channels) {
    const int32_t one = 1 << SAMPLE_BITS, shift = FRACTION_BITS - SAMPLE_BITS;
    int32_t right = fx >> shift, down = fy >> shift, both = (right * down + one / 2) >> SAMPLE_BITS;
    for (ptrdiff_t c = 0; c < channels; c++) {
        int32_t sum = at.rows[0][at.columns[0] + c] * (one - right - down + both) +
                      at.rows[0][at.columns[1] + c] * (right - both) +
                      at.rows[1][at.columns[0] + c] * (down - both) +
                      at.rows[1][at.columns[1] + c] * both;
        to[c] = (uint8_t)((sum + one / 2) >> SAMPLE_BITS);
    }
}

SPECIALISED void bilinear_floats(Patch at, int32_t fx, int32_t fy, float *to, ptrdiff_t channels) {
    const float *upper = (const float *)at.rows[0], *lower = (const float *)at.rows[1];
    float right = real_fraction(fx), down = real_fraction(fy);
    for (ptrdiff_t c = 0; c < channels; c++) {
        float a = upper[at.columns[0] + c], b = lower[at.columns[0] + c];
        a += (upper[at.columns[1] + c] - a) * right;
        b += (lower[at.columns[1] + c] - b) * right;
        to[c] = a + (b - a) * down;
    }
}

static inline void fixed_cubic(int32_t fraction, int32_t weights[4]) {
    /* Adding this and taking it away rounds to the nearest whole number, ties to even. */
    const float rounder = 12582912.0f, d = real_fraction(fraction), real[4] = CUBIC_WEIGHTS(d);
    for (int k = 0; k < 4; k++)
        weights[k] = (int32_t)(real[k] * (1 << SAMPLE_BITS) + rounder - rounder);
    weights[1] = (1 << SAMPLE_BITS) - weights[0] - weights[2] - weights[3];
}

SPECIALISED void bicubic_bytes(Patch at, int32_t fx, int32_t fy, uint8_t *to, ptrdiff_t channels) {
    int32_t across[4], down[4];
    fixed_cubic(fx, across);
    fixed_cubic(fy, down);
    for (ptrdiff_t c = 0; c < channels; c++) {
        int32_t total = 1 << (CUBIC_BITS - 1);
        for (int r = 0; r < 4; r++) {
            int32_t sum = 0;
            for (int k = 0; k < 4; k++) sum += at.rows[r][at.columns[k] + c] * across[k];
            total += (sum >> DROPPED_BITS) * down[r];
        }
        to[c] = clamp_byte(total >> CUBIC_BITS);
    }
}

SPECIALISED void bicubic_floats(Patch at, int32_t fx, int32_t fy, float *to, ptrdiff_t channels) {
    const float dx = real_fraction(fx), dy = real_fraction(fy);
    const float across[4] = CUBIC_WEIGHTS(dx), down[4] = CUBIC_WEIGHTS(dy);
    for (ptrdiff_t c = 0; c < channels; c++) {
        float total = 0.0f;
        for (int r = 0; r < 4; r++) {
            float sum = 0.0f;
            for (int k = 0; k < 4; k++)
                sum += ((const float *)at.rows[r])[at.columns[k] + c] * across[k];
            total += sum * down[r];
        }
        to[c] = total;
    }
}

SPECIALISED void interpolate(Image src, const Points *points, int start, int stop, uint8_t *to,
                             Interpolation interpolation, ptrdiff_t channels) {
    for (int i = start; i < stop; i++) {
        int32_t fx = points->x.fraction[i], fy = points->y.fraction[i];
        uint8_t *pixel = to + i * src.pixel_stride;
        if (interpolation == SAMPLE_BILINEAR && src.item_size == 1)
            bilinear_bytes(patch_at(&src, points, i, 2, channels), fx, fy, pixel, channels);
        else if (interpolation == SAMPLE_BILINEAR)
            bilinear_floats(patch_at(&src, points, i, 2, channels), fx, fy, (float *)pixel,
                            channels);
        else if (src.item_size == 1)
            bicubic_bytes(patch_at(&src, points, i, 4, channels), fx, fy, pixel, channels);
        else
            bicubic_floats(patch_at(&src, points, i, 4, channels), fx, fy, (float *)pixel,
                           channels);
    }
}

void sample_portably(const Image *src, const Points *points, int start, int stop, uint8_t *to,
                     Interpolation interpolation) {
    if (interpolation == SAMPLE_NEAREST)
        sample_nearest(src, points, start, stop, to);
    else if (src->channels == 3)
        interpolate(*src, points, start, stop, to, interpolation, 3);
    else
        interpolate(*src, points, start, stop, to, interpolation, src->channels);
}

void sample(const Image *src, const Points *points, int start, int stop, uint8_t *to,
            Interpolation interpolation) {
    if (!WITH_AVX2(sample_avx2(src, points, start, stop, to, interpolation)))
        sample_portably(src, points, start, stop, to, interpolation);
}
