/* The filter weights of one axis of a resize. resize_numpy.py rounds in the same order. */
#ifndef DATAFLOW_RESAMPLE_TAPS_H
#define DATAFLOW_RESAMPLE_TAPS_H

#include "pixels.h"

typedef enum { FILTER_BILINEAR, FILTER_BICUBIC, FILTER_LANCZOS, FILTER_AREA } Filter;

/* Output i, for i in [start, start + count), reads position scale * i + offset. */
typedef struct {
    ptrdiff_t length;
    double scale, offset, widen;
    ptrdiff_t start, count;
} Axis;

/* Weights of 14 bits fit the vector instructions, but are too coarse for a very wide filter. */
enum { NARROW_BITS = 14, WIDE_BITS = 22, WIDE_RADIUS = 64 };

typedef union {
    int32_t fixed; /* for uint8; an output's weights add up to exactly 1 << bits */
    float real;
} Weight;

typedef struct {
    ptrdiff_t outputs;
    ptrdiff_t low, high; /* the half-open range of source pixels that the outputs read */
    ptrdiff_t most;      /* the largest of `count` */
    ptrdiff_t stride;    /* weights for each output: an even number, padded with zeros */
    int bits;
    ptrdiff_t *first, *count; /* each output's source pixels, counted from `low` */
    Weight *weights;
} Taps;

/* With `backwards` the outputs are listed last to first. `taps` starts zeroed, and is given to
 * free_taps whatever the status. */
Status make_taps(Taps *taps, const Axis *axis, Filter filter, int antialias, int real,
                 int backwards);
void free_taps(Taps *taps);

#endif
