/* Reads an image at given points. Taps past an edge repeat the edge. */
#ifndef DATAFLOW_RESAMPLE_SAMPLE_H
#define DATAFLOW_RESAMPLE_SAMPLE_H

#include "points.h"

typedef enum { SAMPLE_NEAREST, SAMPLE_BILINEAR, SAMPLE_BICUBIC } Interpolation;

/* uint8 weights have 14 bits. Bicubic drops 8 bits of each row's sum, to fit it in 16. */
enum { SAMPLE_BITS = 14, DROPPED_BITS = 8, CUBIC_BITS = 2 * SAMPLE_BITS - DROPPED_BITS };

/* The weights of Pillow's affine bicubic, Keys' cubic with a = -1, for a fraction `d` that is a
 * float or a vector of them. */
#define CUBIC_WEIGHTS(d)                                                                           \
    {(d) * ((d) * (2.0f - (d)) - 1.0f), (d) * (d) * ((d) - 2.0f) + 1.0f,                           \
     (d) * ((d) * (1.0f - (d)) + 1.0f), (d) * (d) * ((d) - 1.0f)}

/* Writes point i, for i in [start, stop), as pixel i of `to`. The rows of `src` are packed. */
void sample(const Image *src, const Points *points, int start, int stop, uint8_t *to,
            Interpolation interpolation);
void sample_portably(const Image *src, const Points *points, int start, int stop, uint8_t *to,
                     Interpolation interpolation);

/* Each returns whether it did the work. */
int bilinear_floats_avx2(const Image *src, const Points *points, int start, int stop, uint8_t *to);
int warp_nearest_avx2(const Image *src, const Canvas *canvas, double x, double y, int count,
                      int32_t left, int32_t top, uint8_t *to);
int sample_avx2(const Image *src, const Points *points, int start, int stop, uint8_t *to,
                Interpolation interpolation);

#endif
