/* Finds where every block of a scan begins, without decoding a coefficient.
 *
 * Lanes start at evenly spaced bits, each guessing that an MCU begins there. The guess is wrong,
 * but a Huffman reader soon falls into step with the true one. A single reader then goes from the
 * stream's start; wherever a lane began a block of the same kind at the same bit, it takes over
 * that lane's findings. So the guesses decide only the speed, never the result.
 */
#include "scan.h"
#include "scratch.h"

#ifndef SKIP_LANES
#define SKIP_LANES 4
#endif
#ifndef SKIP_BITS
#define SKIP_BITS 11
#endif
enum {
    LANES = SKIP_LANES,
    BURST = 32,             /* pairs of steps between looks at the lanes' ends */
    SKIPS = 1 << SKIP_BITS, /* entries in a table */
    REACH = 6,              /* the advance allowed before the last symbol of a combined skip */
    LEAST_BITS = 1 << 13,   /* in a restart interval; lanes lose step at each restart */
};

typedef struct {
    uint8_t length, advance;
} Skip;

/* Each code has a table that skips one symbol, and then one that skips as many as it can see. */
typedef struct {
    State states[MOST_BLOCKS * BLOCK_STATES];
    Skip skips[2 * MOST_CODES * SKIPS];
    const Tables *tables;
} Skipper;

typedef struct {
    size_t position, state;
    uint32_t *mark; /* takes the position until the next block begins */
} Lane;

/* Block i of a guess begins at marks[i], and is of the kind of block i of the scan. */
typedef struct {
    uint32_t *marks;
    size_t count;
} Guess;

/* Fills the 2^bits entries that follow `before` with what the code makes of those bits. */
static void fill_skips(const Code *code, Skip *skips, int bits, Skip before, int reach) {
    size_t filled = 0;
    for (int length = 1, prefix = 0; length <= bits; length++, prefix <<= 1)
        for (; (uint32_t)prefix < code->limits[length] >> (16 - length); prefix++) {
            int value = code->values[prefix + code->offsets[length]], size = value & 15;
            Skip skip = {before.length + length + size,
                         before.advance + advance_of(code->is_dc, value)};
            int left = bits - length - size;
            size_t end = filled + ((size_t)1 << (bits - length));
            if (left < 2 || skip.advance > reach) {
                while (filled < end) skips[filled++] = skip;
                continue;
            }
            fill_skips(code, skips + filled, left, skip, reach);
            for (size_t done = (size_t)1 << left; filled + done < end; done *= 2)
                memcpy(skips + filled + done, skips + filled, done * sizeof *skips);
            filled = end;
        }
    while (filled < (size_t)1 << bits) skips[filled++] = before;
}

static Skipper *build_skipper(const Tables *tables) {
    Skipper *skipper = scratch(FOR_SKIP_TABLES, sizeof *skipper);
    if (!skipper) return NULL;
    skipper->tables = tables;
    for (int i = 0; i < tables->code_count; i++) {
        const Code *code = &tables->codes[i];
        Skip *skips = skipper->skips + 2 * i * SKIPS;
        fill_skips(code, skips, SKIP_BITS, (Skip){0}, 0);
        if (!code->is_dc) fill_skips(code, skips + SKIPS, SKIP_BITS, (Skip){0}, REACH);
    }
    for (int i = 0; i < tables->period * BLOCK_STATES; i++) {
        State state = tables->states[i];
        /* A block may end without saying so, and a combined skip must not run past that. */
        int combined = state.base % BLOCK_STATES + REACH < 63;
        state.table = (2 * (state.table / LOOKUPS) + combined) * SKIPS;
        state.step = state.step != 0;
        skipper->states[i] = state;
    }
    return skipper;
}

/* Returns the bits after those it passed. */
INLINE uint64_t step(const Skipper *skipper, Lane *lane, uint64_t bits) {
    const State *state = &skipper->states[lane->state];
    const Skip *skip = &skipper->skips[state->table + (bits >> (64 - SKIP_BITS))];
    size_t length = skip->length, advance = skip->advance;
    if (__builtin_expect(!length, 0)) {
        Symbol symbol = long_symbol(&skipper->tables->codes[state->table / (2 * SKIPS)], bits);
        length = symbol.length, advance = symbol.advance;
    }
    lane->position += length;
    lane->state = state->base + advance;
    lane->mark += skipper->states[lane->state].step;
    *lane->mark = lane->position;
    return bits << length;
}

INLINE void burst_body(const Skipper *skipper, const uint8_t *data, Lane *all) {
    Lane lanes[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) lanes[i] = all[i];
    for (int round = 0; round < BURST; round++) {
        UNROLLED for (int i = 0; i < LANES; i++)
            step(skipper, &lanes[i], step(skipper, &lanes[i], peek(data, lanes[i].position)));
    }
    UNROLLED for (int i = 0; i < LANES; i++) all[i] = lanes[i];
}
FOR_EACH_CPU(burst, (const Skipper *skipper, const uint8_t *data, Lane *all), (skipper, data, all))

static void make_guesses(const Skipper *skipper, const Scan *scan, size_t blocks, Guess *guesses) {
    size_t room = blocks + 2 * BURST, ends[LANES];
    uint32_t *marks = scratch(FOR_GUESSES, LANES * room * sizeof *marks);
    if (!marks) return;
    Lane lanes[LANES];
    for (int i = 0; i < LANES; i++) {
        size_t start = i ? ends[i - 1] : 0;
        ends[i] = (uint64_t)scan->stream.bits * (i + 1) / LANES;
        guesses[i].marks = marks + i * room;
        guesses[i].marks[0] = start;
        lanes[i] = (Lane){start, state_before(scan->tables, 0), guesses[i].marks};
    }
    for (;;) {
        burst(skipper, scan->stream.data, lanes);
        int busy = -1;
        for (int i = 0; i < LANES; i++) {
            if (guesses[i].count) continue;
            size_t count = lanes[i].mark - guesses[i].marks;
            if (lanes[i].position >= ends[i] || count > blocks)
                guesses[i].count = count;
            else
                busy = i;
        }
        if (busy < 0) return;
        /* A lane that has finished repeats the work of one that has not. */
        for (int i = 0; i < LANES; i++)
            if (guesses[i].count) lanes[i] = lanes[busy];
    }
}

static size_t skip_block(const Skipper *skipper, const uint8_t *data, size_t position, int place) {
    uint32_t marks[2];
    Lane lane = {position, state_before(skipper->tables, place), marks};
    do step(skipper, &lane, peek(data, lane.position));
    while (skipper->states[lane.state].base % BLOCK_STATES != 63);
    return lane.position;
}

const uint32_t *find_blocks(const Scan *scan) {
    const Stream *stream = &scan->stream;
    size_t period = scan->tables->period, in_interval = scan->interval * scan->tables->blocks;
    size_t blocks = scan->rows * scan->columns * scan->tables->blocks;
    if (blocks > stream->bits / 2) return NULL;
    uint32_t *starts = scratch(FOR_STARTS, blocks * sizeof *starts);
    const Skipper *skipper = build_skipper(scan->tables);
    if (!starts || !skipper) return NULL;

    Guess guesses[LANES] = {0};
    if ((uint64_t)stream->bits * in_interval / blocks >= LEAST_BITS)
        make_guesses(skipper, scan, blocks, guesses);
    const Guess *guess = guesses;
    size_t mark = 0;
    for (size_t block = 0, interval = 0; block < blocks; interval++) {
        size_t end = block + in_interval < blocks ? block + in_interval : blocks;
        size_t position = stream->restarts[interval];
        while (block < end) {
            for (; guess < guesses + LANES; guess++, mark = 0) {
                while (mark + 1 < guess->count && guess->marks[mark] < position) mark++;
                if (mark + 1 < guess->count) break;
            }
            if (guess < guesses + LANES && guess->marks[mark] == position &&
                mark % period == block % period) {
                size_t run = guess->count - 1 - mark;
                if (run > end - block) run = end - block;
                memcpy(starts + block, guess->marks + mark, run * sizeof *starts);
                block += run, mark += run;
                position = guess->marks[mark];
            } else {
                starts[block] = position;
                position = skip_block(skipper, stream->data, position, block++ % period);
            }
            if (position > stream->restarts[interval + 1]) return NULL;
        }
    }
    return starts;
}
