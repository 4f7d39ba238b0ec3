/* A scan's coded data with its stuffed bytes and restart markers taken out. */
#ifndef DATAFLOW_STREAM_H
#define DATAFLOW_STREAM_H

#include <string.h>

#include "cpu.h"
#include "markers.h"

/* Positions count bits from the stream's start. */
enum { POSITION_BITS = 29 };

typedef struct {
    const uint8_t *data;
    const uint32_t *restarts; /* where each restart interval begins, and then the stream's end */
    uint32_t bits;
} Stream;

/* Returns 0 unless the scan has its `intervals` in the right order, and positions can count it.
 * `slack` bytes after the end can be read. */
int unstuff(const Jpeg *jpeg, size_t intervals, size_t slack, Stream *stream);

/* The 57 bits or more from `position` on, at the top of a word. */
INLINE uint64_t peek(const uint8_t *data, size_t position) {
    uint64_t word;
    memcpy(&word, data + (position >> 3), sizeof word);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    word = __builtin_bswap64(word);
#endif
    return word << (position & 7);
}

INLINE size_t top_bits(uint64_t bits, int count) { return bits >> (64 - count); }

#endif
