/* The plan that the uint8 and the float vector code follow across a row. */
#ifndef DATAFLOW_RESAMPLE_ACROSS_AVX2_H
#define DATAFLOW_RESAMPLE_ACROSS_AVX2_H

#include "resize.h"
#include "vectors_avx2.h"

#if HAVE_AVX2
struct Across {
    const Taps *taps;
    Row layout;
    ptrdiff_t blocks, pairs; /* a block is eight outputs */
    /* With `dense`, one load serves four grey outputs, and each block's weights follow the
     * shuffle that picks its bytes. Otherwise a lane holds one output's channels. */
    int dense;
    int halves;       /* each output is the mean of the next two pixels, which needs no weights */
    int32_t *offsets; /* in bytes, for each output */
    uint8_t *planes;  /* if set: room for the channels of two source rows, each on its own */
    ptrdiff_t plane_bytes;
    __m256i vectors[];
};

/* NULL unless the taps and the layout suit resize_planes_avx2.c. */
Across *plan_planes_avx2(const Taps *taps, Row *layout);
void across_packed_avx2(const Across *plan, const uint8_t *const from[2], uint8_t *const to[2],
                        ptrdiff_t ahead);

/* For each block and tap: the eight weights, and a mask of the outputs that have that tap. */
void plan_grey_floats_avx2(Across *plan);
void across_floats_avx2(const Across *plan, const uint8_t *const from[2], uint8_t *const to[2],
                        ptrdiff_t ahead);
#endif

#endif
