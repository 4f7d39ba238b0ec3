/* Finds the source positions of a run of output pixels. */
#ifndef DATAFLOW_RESAMPLE_POINTS_H
#define DATAFLOW_RESAMPLE_POINTS_H

#include "pixels.h"

/* Positions are rounded to 24 fractional bits. A float holds such a fraction exactly, and a
 * position that is a whole or a half but for rounding error becomes just that. */
enum { FRACTION_BITS = 24, HALF_PIXEL = 1 << (FRACTION_BITS - 1), LONGEST_SIDE = 1 << 26 };
#define ROUNDER 402653184.0 /* 1.5 * 2^28: added to a position, it leaves those bits lowest */
#define MARGIN 2.0          /* further outside than this, every tap reads the edge */

/* What ROUNDER's own bits add to the whole part. */
#define ROUNDER_BIAS 0xB8000000u

enum { RUN = 256 };

typedef struct {
    int32_t whole[RUN], fraction[RUN];
} Coordinates;

typedef struct {
    Coordinates x, y;
} Points;

/* An image of this size, and the matrix that maps an output's (x, y, 1) into it. */
typedef struct {
    double matrix[9];
    ptrdiff_t height, width;
} Canvas;

static inline int is_affine(const Canvas *canvas) {
    return canvas->matrix[6] == 0.0 && canvas->matrix[7] == 0.0 && canvas->matrix[8] == 1.0;
}

static inline int falls_near(const Canvas *canvas, double x, double y) {
    const double *m = canvas->matrix;
    double across = m[0] * x + (m[1] * y + m[2]), down = m[3] * x + (m[4] * y + m[5]);
    return across >= -MARGIN && across <= (double)(canvas->width - 1) + MARGIN && down >= -MARGIN &&
           down <= (double)(canvas->height - 1) + MARGIN;
}

/* The points of `count` outputs from (x, y) rightwards, counted from the pixel (left, top). */
void locate(Points *points, const Canvas *canvas, double x, double y, int count, int32_t left,
            int32_t top);
int locate_avx2(Points *points, const Canvas *canvas, double x, double y, int count, int32_t left,
                int32_t top);

/* Takes `count` positions from a coordinate map, on an axis of `length` pixels. */
void read_map(Coordinates *to, const float *map, int count, ptrdiff_t length);
/* Returns how many of them it did. */
int read_map_avx2(Coordinates *to, const float *map, int count, ptrdiff_t length);

/* Narrows [*start, *stop) to the outputs (x + i, y) that fall inside an affine canvas. */
void narrow_to_inside(const Canvas *canvas, double x, double y, ptrdiff_t *start, ptrdiff_t *stop);

/* Clears inside[i] for each point that lies outside the canvas. */
void mark_outside(uint8_t *restrict inside, const Points *restrict points, int count,
                  const Canvas *canvas, int32_t left, int32_t top);

static inline int32_t nearest(const Coordinates *axis, ptrdiff_t i) {
    return axis->whole[i] + (axis->fraction[i] >> (FRACTION_BITS - 1));
}

#endif
