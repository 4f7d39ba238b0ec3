/* Maps uint8 values through a table of 256 entries for each channel. */
#ifndef DATAFLOW_RESAMPLE_TABLE_H
#define DATAFLOW_RESAMPLE_TABLE_H

#include "pixels.h"

enum { FORMULA_CHANNELS = 4 };

typedef struct {
    const uint8_t *entries;
    int item_size;
    /* Set when every entry is, bit for bit, the float (x / 255 - mean) / std. Vectors compute
     * that faster than anything can look it up. */
    int has_formula;
    float mean[FORMULA_CHANNELS];
    float high[FORMULA_CHANNELS], low[FORMULA_CHANNELS]; /* they add up to 1 / std */
} Table;

Table make_table(const void *entries, ptrdiff_t channels, int item_size);

/* Maps a row of any strides. */
void look_up_row(const Row *from, const Row *to, const Table *table);

/* Each returns whether it did the work. The rows are both packed or both planar. */
int find_formula_avx2(Table *table, ptrdiff_t channels);
int compute_row_avx2(const Row *from, const Row *to, const Table *table);

#endif
