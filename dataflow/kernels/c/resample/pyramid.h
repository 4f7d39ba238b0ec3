/* One level of a Gaussian pyramid: the taps 1 4 6 4 1 on both axes, at every other pixel. */
#ifndef DATAFLOW_RESAMPLE_PYRAMID_H
#define DATAFLOW_RESAMPLE_PYRAMID_H

#include "pixels.h"

/* `fill` is the pixel outside the image, or NULL to repeat the edge. */
Status halve_image(const Image *src, const Image *out, const uint8_t *fill);

/* One output row's work. Columns are summed first, which leaves half as many rows to sum across. */
typedef struct {
    const void *rows[5]; /* packed, with the kept row in the middle */
    const void *fill;    /* a row of the fill, or NULL */
    ptrdiff_t width, channels;
    int item_size;
    void *sums; /* room for width + 4 pixels of 16-bit or float sums */
    void *to;   /* room for width + 1 pixels; the result is the packed start of it */
} Halving;

int halve_row_avx2(const Halving *row);

#endif
