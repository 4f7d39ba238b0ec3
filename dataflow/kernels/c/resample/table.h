/* Maps uint8 values through a table of 256 entries for each channel. */
#ifndef DATAFLOW_RESAMPLE_TABLE_H
#define DATAFLOW_RESAMPLE_TABLE_H

#include "pixels.h"

enum { FORMULA_CHANNELS = 4 };

typedef struct {
    const uint8_t *entries;
    int item_size;
    /* Set when every entry is, bit for bit, the float (x / 255 - mean) / std. Vectors compute
     * that faster than anything can look it up. They may use fused multiply-adds, because they are
     * first checked against the table. */
    int has_formula;
    float mean[FORMULA_CHANNELS];
    float high[FORMULA_CHANNELS], low[FORMULA_CHANNELS]; /* they add up to 1 / std */
    int streams; /* results may bypass the cache */
} Table;

Table make_table(const void *entries, ptrdiff_t channels, int item_size);

/* The table with which to write all of `out`. It is given to end_output afterwards. */
Table begin_output(const Table *table, const Image *out);
void end_output(const Table *table);

/* Maps a row of any strides. */
void look_up_row(const Row *from, const Row *to, const Table *table);

/* Maps a row by the formula, if the rows are both packed or both planar. Returns whether it did. */
int apply_formula(const Row *from, const Row *to, const Table *table);

/* Whether the vector code gives one channel's 256 entries from these numbers. */
int formula_holds_vectors(const uint8_t *entries, float mean, float high, float low);

/* Maps `count` pixels, at least 8, of `period` packed channels that start with `channel`.
 * `period` is 1, 3 or 4. Returns whether it did. */
int compute_vectors(const uint8_t *from, uint8_t *to, ptrdiff_t count, const Table *table,
                    ptrdiff_t channel, int period);

/* Makes streamed results visible to other processors before anything that is stored later. */
int end_streaming_avx2(void);

#endif
