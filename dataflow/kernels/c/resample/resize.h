/* Separable resizing of uint8 or float32: across each row, then down the columns. */
#ifndef DATAFLOW_RESAMPLE_RESIZE_H
#define DATAFLOW_RESAMPLE_RESIZE_H

#include "table.h"
#include "taps.h"

typedef struct {
    Axis rows, columns;
    Filter filter;
    int antialias;
    ptrdiff_t top, left; /* where `src` starts in the whole source */
} Resize;

Status resize_image(const Image *src, const Image *out, const Resize *resize, const Table *table);

/* The column taps, laid out for vectors. One free() releases it. */
typedef struct Across Across;

/* A resize that is given its source in bands, and writes each output row as soon as it can. */
typedef struct {
    Taps rows, columns; /* the source is the pixels from their `low` up to their `high` */
    Across *plan;
    int takes_planes; /* a source in planes is then quicker than a packed one */
    Row done, to; /* an output row before the table, and its place */
    uint8_t *first_output;
    ptrdiff_t output_stride;
    Table table;
    int has_table;
    Image band;
    const uint8_t *band_end;
    ptrdiff_t band_top, next_output;
    /* Source rows that were resized across wait in a ring: in planes, or packed like the output. */
    Row layout;
    ptrdiff_t row_bytes, ring_size;
    uint8_t *ring;
    ptrdiff_t *held;       /* the source row in each place of the ring */
    const uint8_t **summed; /* those of one output row */
    /* Room for two source rows that cannot be read where they are. */
    uint8_t *spare;
    ptrdiff_t spare_bytes;
} Resizer;

/* `resizer` starts zeroed, and is given to end_resizer whatever the status. */
Status start_resizer(Resizer *resizer, int item_size, const Image *out, const Resize *resize,
                     const Table *table);
/* The next rows of the source, which may be read up to `end`. Unless the rows' scale is positive,
 * they must all come at once. */
void feed_resizer(Resizer *resizer, const Image *band, const uint8_t *end);
void end_resizer(Resizer *resizer);

/* NULL for what the vector code cannot do. `layout` is that of the rows to be written, which it
 * may put in planes. */
Across *plan_across_vectors(const Taps *taps, Row *layout);

/* A row of bytes with each channel on its own, and room in each for whole blocks of eight. */
static inline Row in_planes(Row row) {
    row.pixel_stride = 1, row.channel_stride = round_up(row.width, 8);
    return row;
}

/* Resizes two packed rows. It may read `across_slack` bytes past the end of each, and may write
 * up to the next multiple of eight pixels. The rows that lie `ahead` bytes further on, if there
 * are any, are fetched into the cache meanwhile. */
int across_vectors(const Across *plan, const uint8_t *const from[2], uint8_t *const to[2],
                   ptrdiff_t ahead);
static inline ptrdiff_t across_slack(const Taps *taps) { return 4 * taps->most + 96; }

/* Whether a plan, which may be NULL, also resizes two rows whose planes lie `apart`. */
int takes_planes_avx2(const Across *plan);
int across_planes_avx2(const Across *plan, const uint8_t *const from[2], ptrdiff_t apart,
                       uint8_t *const to[2]);

/* Each sums `count` weighted rows of `bytes` bytes, which is at least 32. */
int down_bytes_vectors(const uint8_t *const *rows, const Weight *weights, ptrdiff_t count,
                       uint8_t *to, ptrdiff_t bytes);
int down_floats_avx2(const uint8_t *const *rows, const Weight *weights, ptrdiff_t count,
                     uint8_t *to, ptrdiff_t bytes);

#endif
