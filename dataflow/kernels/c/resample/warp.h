/* Samples an image through a 3x3 matrix, or through coordinate maps. */
#ifndef DATAFLOW_RESAMPLE_WARP_H
#define DATAFLOW_RESAMPLE_WARP_H

#include "sample.h"
#include "table.h"

typedef struct {
    /* The first canvas is the whole source. An output that falls outside any gets the fill. */
    const Canvas *canvases;
    ptrdiff_t canvas_count;
    Interpolation interpolation;
    const uint8_t *fill;        /* one pixel, or NULL to repeat the source's edge */
    ptrdiff_t top, left;        /* where `src` starts in the whole source */
    ptrdiff_t start_y, start_x; /* where `out` starts in the whole output */
} Warp;

Status warp_image(const Image *src, const Image *out, const Warp *warp, const Table *table);

/* `ys` and `xs` hold a position for each output pixel, row by row. The edge is repeated. */
Status remap_image(const Image *src, const Image *out, const float *ys, const float *xs,
                   Interpolation interpolation);

#endif
