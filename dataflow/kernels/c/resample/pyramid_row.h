/* The loops of one pyramid row. They are simple enough for the compiler to vectorise, so
 * pyramid.c and pyramid_avx2.c each compile this text for their own instructions. */
#ifndef DATAFLOW_RESAMPLE_PYRAMID_ROW_H
#define DATAFLOW_RESAMPLE_PYRAMID_ROW_H

#include "pyramid.h"

#define BINOMIAL(a, b, c, d, e) ((a) + (e) + ((b) + (d)) * 4 + (c) * 6)
#define AROUND(sums, i, step)                                                                      \
    BINOMIAL(sums[(i) - 2 * (step)], sums[(i) - (step)], sums[i], sums[(i) + (step)],              \
             sums[(i) + 2 * (step)])

#define DEFINE_HALVE(name, Value, Sum, FINISH)                                                     \
    SPECIALISED void name(Halving row, ptrdiff_t channels) {                                       \
        const Value *a = row.rows[0], *b = row.rows[1], *middle = row.rows[2];                     \
        const Value *d = row.rows[3], *e = row.rows[4], *fill = row.fill;                          \
        ptrdiff_t items = row.width * channels, outputs = (row.width + 1) / 2;                     \
        Sum *restrict sums = (Sum *)row.sums + 2 * channels;                                       \
        Value *restrict to = row.to;                                                               \
        for (ptrdiff_t i = 0; i < items; i++)                                                      \
            sums[i] = (Sum)BINOMIAL(a[i], b[i], middle[i], d[i], e[i]);                            \
        for (ptrdiff_t c = 0; c < channels; c++) {                                                 \
            Sum before = fill ? (Sum)(fill[c] * 16) : sums[c];                                     \
            Sum after = fill ? before : sums[items - channels + c];                                \
            sums[c - channels] = sums[c - 2 * channels] = before;                                  \
            sums[items + c] = sums[items + channels + c] = after;                                  \
        }                                                                                          \
        /* The last pixel is always kept. */                                                       \
        const Sum *kept = sums + (1 - row.width % 2) * channels;                                   \
        if (channels == 1) {                                                                       \
            for (ptrdiff_t x = 0; x < outputs; x++) to[x] = FINISH(AROUND(kept, 2 * x, 1));        \
            return;                                                                                \
        }                                                                                          \
        /* Blurring every pixel with vectors is faster than picking out the kept ones first. */    \
        for (ptrdiff_t i = 0; i < (2 * outputs - 1) * channels; i++)                               \
            to[i] = FINISH(AROUND(kept, i, channels));                                             \
        size_t moved = sizeof(Value) * (size_t)(channels == 3 ? 4 : channels);                     \
        _Pragma("GCC unroll 4") for (ptrdiff_t x = 1; x < outputs; x++)                            \
            memmove(to + x * channels, to + 2 * x * channels, moved);                              \
    }

#define TRUNCATED(sum) ((uint8_t)((uint16_t)(sum) >> 8))
#define DIVIDED(sum) ((sum) * (1.0f / 256))
DEFINE_HALVE(halve_bytes, uint8_t, uint16_t, TRUNCATED)
DEFINE_HALVE(halve_floats, float, float, DIVIDED)

SPECIALISED void halve_row(const Halving *row) {
#define HALVE(channels)                                                                            \
    (row->item_size == 1 ? halve_bytes(*row, channels) : halve_floats(*row, channels))
    switch (row->channels) {
    case 1: HALVE(1); break;
    case 3: HALVE(3); break;
    case 4: HALVE(4); break;
    default: HALVE(row->channels);
    }
}

#endif
