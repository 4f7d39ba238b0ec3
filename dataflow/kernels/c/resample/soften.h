/* A blur of three taps on each axis, with the edge repeated. */
#ifndef DATAFLOW_RESAMPLE_SOFTEN_H
#define DATAFLOW_RESAMPLE_SOFTEN_H

#include "pixels.h"

/* `down` and `across` are the weight of each neighbour, in 256ths: at most 64. */
Status soften_image(const Image *src, const Image *out, int down, int across);

typedef struct {
    const void *rows[3]; /* packed */
    ptrdiff_t width, channels;
    int item_size;
    uint16_t down, across;
    void *sums; /* room for width + 2 pixels of 16-bit or float sums */
    void *to;
} Softening;

int soften_row_avx2(const Softening *row);

/* The compiler vectorises these loops, once in soften.c and once in soften_avx2.c. */
SPECIALISED uint16_t high_half(uint16_t a, uint16_t b) { return (uint16_t)((uint32_t)a * b >> 16); }

SPECIALISED void repeat_ends(Softening row, ptrdiff_t pixel) {
    uint8_t *sums = row.sums;
    memcpy(sums, sums + pixel, (size_t)pixel);
    memcpy(sums + (row.width + 1) * pixel, sums + row.width * pixel, (size_t)pixel);
}

SPECIALISED void soften_bytes(Softening row) {
    const uint8_t *above = row.rows[0], *middle = row.rows[1], *below = row.rows[2];
    ptrdiff_t step = row.channels, items = row.width * step;
    uint16_t *sums = (uint16_t *)row.sums + step, own = (uint16_t)(256 - 2 * row.down);
    uint16_t one = (uint16_t)(row.across << 8), both = (uint16_t)(row.across << 9);
    uint8_t *restrict to = row.to;
    for (ptrdiff_t i = 0; i < items; i++)
        sums[i] = (uint16_t)(middle[i] * own + (above[i] + below[i]) * row.down);
    repeat_ends(row, 2 * step);
    for (ptrdiff_t i = 0; i < items; i++) {
        uint16_t sides = high_half(sums[i - step], one) + high_half(sums[i + step], one);
        to[i] = (uint8_t)((uint16_t)(sums[i] - high_half(sums[i], both) + sides + 128) >> 8);
    }
}

SPECIALISED void soften_floats(Softening row) {
    const float *above = row.rows[0], *middle = row.rows[1], *below = row.rows[2];
    ptrdiff_t step = row.channels, items = row.width * step;
    float down = row.down / 256.0f, across = row.across / 256.0f;
    float *sums = (float *)row.sums + step, *restrict to = row.to;
    for (ptrdiff_t i = 0; i < items; i++)
        sums[i] = middle[i] * (1 - 2 * down) + (above[i] + below[i]) * down;
    repeat_ends(row, 4 * step);
    for (ptrdiff_t i = 0; i < items; i++)
        to[i] = sums[i] * (1 - 2 * across) + (sums[i - step] + sums[i + step]) * across;
}

SPECIALISED void soften_row(const Softening *row) {
    if (row->item_size == 1)
        soften_bytes(*row);
    else
        soften_floats(*row);
}

#endif
