/* Huffman decoding as a state machine with no branch on the data.
 *
 * One symbol must be known before the next can be looked up, so a single reader mostly waits for
 * its own loads. Without branches, a processor can run several readers ("lanes") side by side.
 *
 * A state is 128 * (the block's place in its MCU) + (the zigzag place of the last coefficient).
 * A symbol adds its `advance`. Sums from 63 to 126 end the block, as in libjpeg, and only a DC
 * symbol reaches 127, which begins the next block.
 */
#ifndef DATAFLOW_HUFFMAN_H
#define DATAFLOW_HUFFMAN_H

#include "cpu.h"
#include "library.h"

#ifndef LOOKUP_BITS
#define LOOKUP_BITS 10
#endif
enum {
    LOOKUPS = 1 << LOOKUP_BITS,
    MOST_CODES = 8,
    MOST_BLOCKS = D_MAX_BLOCKS_IN_MCU,
    LONGEST_SYMBOL = 28, /* bits, so that one peek() serves two */
    BLOCK_STATES = 128,
    END_OF_BLOCK = 64, /* the advance of that symbol, and of every DC symbol */
};

typedef struct {
    uint8_t length; /* of the code and its value bits; 0 where the lookup is too short to tell */
    uint8_t advance;
    uint16_t bias; /* added to those bits, it gives the coefficient */
} Symbol;

typedef struct {
    uint16_t base;  /* the state that the next advance is added to */
    uint16_t table; /* where the next symbol's lookup table begins */
    uint16_t step;  /* not 0 where a block has just begun */
    uint16_t place; /* of the last coefficient, in row-major order */
} State;

/* A canonical Huffman code. */
typedef struct {
    uint32_t limits[17]; /* by length: the 16-bit prefixes below this have a code no longer */
    int32_t offsets[17]; /* by length: from a code to its place in `values` */
    const uint8_t *values;
    int is_dc;
} Code;

typedef struct {
    State states[MOST_BLOCKS * BLOCK_STATES];
    Symbol symbols[MOST_CODES * LOOKUPS];
    Code codes[MOST_CODES];
    int code_count;
    int blocks; /* in an MCU */
    int period; /* of the blocks' codes; divides `blocks` */
    uint8_t component[MOST_BLOCKS], dc_code[MOST_BLOCKS], ac_code[MOST_BLOCKS];
} Tables;

/* The tables of the scan that the library has started, or NULL if they are too unusual. */
Tables *build_tables(j_decompress_ptr info);

/* Decodes a symbol whose code is too long for the lookup table. */
Symbol long_symbol(const Code *code, uint64_t bits);

/* `value` is the byte that a code stands for: a run of zeros, and the size of what follows. */
INLINE int advance_of(int is_dc, int value) {
    return is_dc || (!(value & 15) && value != 0xF0) ? END_OF_BLOCK : (value >> 4) + 1;
}

/* The state in which the block at `place` in its MCU begins. */
INLINE size_t state_before(const Tables *tables, int place) {
    return (place + tables->period - 1) % tables->period * BLOCK_STATES + 63;
}

INLINE Symbol next_symbol(const Tables *tables, size_t table, uint64_t bits) {
    Symbol symbol = tables->symbols[table + (bits >> (64 - LOOKUP_BITS))];
    if (__builtin_expect(!symbol.length, 0))
        symbol = long_symbol(&tables->codes[table / LOOKUPS], bits);
    return symbol;
}

INLINE uint16_t value_of(Symbol symbol, uint64_t bits) {
    return (bits >> (-symbol.length & 63)) + symbol.bias;
}

#endif
