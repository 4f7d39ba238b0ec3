/* Moves pixels between views of any strides, through a table unless it is NULL. */
#ifndef DATAFLOW_RESAMPLE_COPY_H
#define DATAFLOW_RESAMPLE_COPY_H

#include "table.h"

void copy_row(Row from, Row to, const Table *table);
void copy_image(const Image *src, const Image *out, const Table *table);

/* Writes `count` copies, at least one, of a pixel of `size` bytes. */
void repeat_pixel(uint8_t *to, const uint8_t *pixel, ptrdiff_t size, ptrdiff_t count);

/* out[y, x] = src[top + y * row_step, left + x * column_step], or the pixel `fill` outside src. */
typedef struct {
    int64_t top, left, row_step, column_step;
} Window;
Status copy_window(const Image *src, const Image *out, Window window, const uint8_t *fill,
                   const Table *table);

/* out[y, x] = src[rows[y], columns[x]]. */
Status take_pixels(const Image *src, const Image *out, const int64_t *rows, const int64_t *columns,
                   const Table *table);

/* Packs the pixels of `size` bytes that lie at `base + offsets[i]`. */
void gather_pixels(uint8_t *to, const uint8_t *base, const ptrdiff_t *offsets, ptrdiff_t count,
                   ptrdiff_t size);

/* `src` itself if its rows are packed and aligned, and otherwise a copy in `*memory`, for the
 * caller to free. The result's data is NULL if there is no memory. */
Image with_packed_rows(const Image *src, void **memory);

/* Moves a uint8 row into one that runs forwards. Returns whether it did. */
int move_row_avx2(const Row *from, const Row *to);

/* memmove, but past the processor's cache, which spares reading what is then overwritten. */
void stream_bytes(const uint8_t *from, uint8_t *to, ptrdiff_t size);
int stream_bytes_avx2(const uint8_t *from, uint8_t *to, ptrdiff_t size);

#endif
