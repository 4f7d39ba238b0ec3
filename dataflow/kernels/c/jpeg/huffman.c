#include "huffman.h"

#include "scratch.h"

/* `negative` is what the first value bit says. */
static Symbol make_symbol(int is_dc, int value, unsigned code, int length, int negative) {
    int size = value & 15, advance = advance_of(is_dc, value);
    return (Symbol){length + size, advance, (negative ? 1 - (1u << size) : 0) - (code << size)};
}

Symbol long_symbol(const Code *code, uint64_t bits) {
    int length = LOOKUP_BITS;
    for (int i = LOOKUP_BITS; i <= 16; i++) length += bits >> 48 >= code->limits[i];
    unsigned prefix = bits >> (64 - length);
    /* libjpeg reads a code that the table lacks as a zero of 17 bits. */
    int value = length > 16 ? 0 : code->values[(int)prefix + code->offsets[length]];
    return make_symbol(code->is_dc, value, prefix, length, !(bits << length >> 63));
}

static Symbol *repeat(Symbol *to, Symbol symbol, int count) {
    for (int i = 0; i < count; i++) to[i] = symbol;
    return to + count;
}

/* The library has already refused tables with too many codes of any length. */
static int build_code(const JHUFF_TBL *source, int is_dc, Code *code, Symbol *symbols) {
    code->values = source->huffval;
    code->is_dc = is_dc;
    Symbol *next = symbols;
    unsigned prefix = 0;
    for (int length = 1, index = 0; length <= 16; length++, prefix <<= 1) {
        code->offsets[length] = index - (int)prefix;
        for (int i = 0; i < source->bits[length]; i++, prefix++) {
            int value = source->huffval[index++];
            if (length + (value & 15) > LONGEST_SYMBOL) return 0;
            if (length < LOOKUP_BITS) {
                int half = LOOKUPS >> (length + 1);
                next = repeat(next, make_symbol(is_dc, value, prefix, length, 1), half);
                next = repeat(next, make_symbol(is_dc, value, prefix, length, 0), half);
            }
        }
        code->limits[length] = prefix << (16 - length);
    }
    repeat(next, (Symbol){0}, symbols + LOOKUPS - next);
    return 1;
}

/* The number of the code for `source`, which is built on first use. -1 if it cannot be. */
static int find_code(Tables *tables, const JHUFF_TBL *source, int is_dc) {
    for (int i = 0; i < tables->code_count; i++)
        if (tables->codes[i].values == source->huffval) return i;
    int number = tables->code_count++;
    Symbol *symbols = tables->symbols + number * LOOKUPS;
    return build_code(source, is_dc, &tables->codes[number], symbols) ? number : -1;
}

static int repeats_every(const Tables *tables, int period) {
    for (int i = period; i < tables->blocks; i++)
        if (tables->dc_code[i] != tables->dc_code[i - period] ||
            tables->ac_code[i] != tables->ac_code[i - period])
            return 0;
    return tables->blocks % period == 0;
}

static void build_states(Tables *tables) {
    uint8_t row_major[64];
    for (int diagonal = 0, count = 0; diagonal < 15; diagonal++)
        for (int i = 0; i <= diagonal; i++) {
            int row = diagonal & 1 ? i : diagonal - i, column = diagonal - row;
            if (row < 8 && column < 8) row_major[count++] = 8 * row + column;
        }
    for (int block = 0; block < tables->period; block++) {
        int first = block * BLOCK_STATES, next = (block + 1) % tables->period;
        State *states = tables->states + first;
        for (int i = 0; i < 63; i++)
            states[i] = (State){first + i, tables->ac_code[block] * LOOKUPS, 0, row_major[i]};
        for (int i = 63; i < 127; i++)
            states[i] = (State){first + 63, tables->dc_code[next] * LOOKUPS, 0, 63};
        states[127] = (State){next * BLOCK_STATES, tables->ac_code[next] * LOOKUPS, DCTSIZE2, 0};
    }
}

Tables *build_tables(j_decompress_ptr info) {
    Tables *tables = scratch(FOR_TABLES, sizeof *tables);
    if (!tables) return NULL;
    tables->code_count = 0;
    tables->blocks = info->blocks_in_MCU;
    for (int i = 0; i < tables->blocks; i++) {
        const jpeg_component_info *component = info->cur_comp_info[info->MCU_membership[i]];
        int dc = find_code(tables, info->dc_huff_tbl_ptrs[component->dc_tbl_no], 1);
        int ac = find_code(tables, info->ac_huff_tbl_ptrs[component->ac_tbl_no], 0);
        if (dc < 0 || ac < 0) return NULL;
        tables->component[i] = info->MCU_membership[i];
        tables->dc_code[i] = dc;
        tables->ac_code[i] = ac;
    }
    for (tables->period = 1; !repeats_every(tables, tables->period);) tables->period++;
    build_states(tables);
    return tables;
}
