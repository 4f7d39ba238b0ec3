#include "huffman.h"

#include <string.h>

#include "scratch.h"

static Symbol *repeat(Symbol *to, Symbol symbol, int count) {
    for (int i = 0; i < count; i++) to[i] = symbol;
    return to + count;
}

/* The library has already refused tables with too many codes of any length. */
static void build_code(const JHUFF_TBL *source, int is_dc, Code *code, Symbol *symbols) {
    code->values = source->huffval;
    code->is_dc = is_dc;
    Symbol *next = symbols;
    unsigned prefix = 0;
    for (int length = 1, index = 0; length <= 16; length++, prefix <<= 1) {
        code->offsets[length] = index - (int)prefix;
        for (int i = 0; i < source->bits[length]; i++, prefix++) {
            int value = source->huffval[index++];
            for (int negative = 1; negative >= 0 && length < LOOKUP_BITS; negative--) {
                Symbol symbol = make_symbol(code, prefix, length, value, negative);
                if (length_of(symbol.move) > LONGEST_STEP) symbol.move = STALL;
                next = repeat(next, symbol, LOOKUPS >> (length + 1));
            }
        }
        code->limits[length] = prefix << (16 - length);
    }
    repeat(next, (Symbol){STALL, 0}, symbols + LOOKUPS - next);
}

/* The number of the code for `source`, which is built on first use. */
static int find_code(Tables *tables, const JHUFF_TBL *source, int is_dc) {
    for (int i = 0; i < tables->code_count; i++)
        if (tables->codes[i].values == source->huffval) return i;
    int number = tables->code_count++;
    build_code(source, is_dc, &tables->codes[number], tables->symbols[number]);
    return number;
}

static int repeats_every(const Tables *tables, int period) {
    for (int i = period; i < tables->blocks; i++)
        if (tables->dc_code[i] != tables->dc_code[i - period] ||
            tables->ac_code[i] != tables->ac_code[i - period])
            return 0;
    return tables->blocks % period == 0;
}

void fill_changes(Lane *changes, int period, size_t size) {
    for (int block = 0; block < period; block++, changes += BLOCK_STATES) {
        for (int i = 0; i < 63; i++) changes[i] = 0;
        for (int i = 63; i < 127; i++) changes[i] = make_lane(size, 0, 63) - i;
        changes[127] = ((block + 1) % period - block) * BLOCK_STATES - 127;
        for (int i = STALL; i < BLOCK_STATES; i++) changes[i] = -STALL;
    }
}

static void set_code(Tables *tables, int state, int count, int code) {
    for (int i = 0; i < count; i++) tables->lookup[state + i] = tables->symbols[code];
    memset(tables->code + state, code, count);
}

static void build_states(Tables *tables, const uint8_t *places) {
    fill_changes(tables->change, tables->period, DCTSIZE2);
    for (int block = 0; block < tables->period; block++) {
        int first = block * BLOCK_STATES, next = (block + 1) % tables->period;
        set_code(tables, first, 63, tables->ac_code[block]);
        set_code(tables, first + 63, 64, tables->dc_code[next]);
        set_code(tables, first + 127, 1, tables->ac_code[next]);
        set_code(tables, first + STALL, 63, tables->ac_code[block]);
        set_code(tables, first + STALL + 63, 1, tables->dc_code[next]);
        /* A stall's stray value goes to the last place, which the block's last symbol writes. */
        memset(tables->place + first, places[63], BLOCK_STATES);
        memcpy(tables->place + first, places, 63);
        tables->place[first + 127] = places[0];
    }
}

Tables *build_tables(j_decompress_ptr info, const uint8_t *places) {
    Tables *tables = scratch(FOR_TABLES, sizeof *tables);
    if (!tables) return NULL;
    tables->code_count = 0;
    tables->blocks = info->blocks_in_MCU;
    for (int i = 0; i < tables->blocks; i++) {
        const jpeg_component_info *component = info->cur_comp_info[info->MCU_membership[i]];
        tables->component[i] = info->MCU_membership[i];
        tables->dc_code[i] = find_code(tables, info->dc_huff_tbl_ptrs[component->dc_tbl_no], 1);
        tables->ac_code[i] = find_code(tables, info->ac_huff_tbl_ptrs[component->ac_tbl_no], 0);
    }
    for (tables->period = 1; !repeats_every(tables, tables->period);) tables->period++;
    build_states(tables, places);
    return tables;
}
