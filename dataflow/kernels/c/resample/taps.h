/* The filter weights of one axis of a resize. fallback/resize.py rounds in the same order. */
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

typedef struct {
    double radius;
    double margin; /* how far outside the source a position still makes a difference */
    double narrow; /* turns a distance in pixels into the filter's argument */
    double half;   /* half the width of an output pixel, for the area filter */
    double a;      /* the cubic's parameter */
    int drops;     /* whether taps outside the source are dropped, or else repeat the edge */
} Shape;

/* Keys' cubic within one pixel and within two, for a number or a vector. */
#define CUBIC_NEAR(x, a) ((((a) + 2.0) * (x) - ((a) + 3.0)) * (x) * (x) + 1.0)
#define CUBIC_FAR(x, a) (((((x) - 5.0) * (x) + 8.0) * (x) - 4.0) * (a))

/* Fills in the taps of outputs i to i + 3. Returns whether it did. */
int four_taps_avx2(Taps *taps, const Axis *axis, const Shape *shape, Filter filter, ptrdiff_t i,
                   int real, int backwards);

#endif
