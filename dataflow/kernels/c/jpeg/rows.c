#include "rows.h"

#include "scratch.h"

enum {
    BURST = 8,         /* pairs of steps between looks at the lanes' ends */
    SPARE = BURST + 2, /* blocks that a lane may write beyond its stop */
};

size_t rows_slack(const Scan *scan) {
    return (scan->columns * scan->tables->blocks + SPARE) * DCTSIZE2 * LONGEST_SYMBOL / 8;
}

/* Returns the bits after those it decoded. */
INLINE uint64_t step(const Tables *tables, RowLane *lane, uint64_t bits) {
    const State *state = &tables->states[lane->state];
    const Symbol *symbol = &tables->symbols[state->table + (bits >> (64 - LOOKUP_BITS))];
    size_t length = symbol->length, advance = symbol->advance, bias = symbol->bias;
    if (__builtin_expect(!length, 0)) {
        Symbol rare = long_symbol(&tables->codes[state->table / LOOKUPS], bits);
        length = rare.length, advance = rare.advance, bias = rare.bias;
    }
    lane->position += length;
    lane->state = state->base + advance;
    state = &tables->states[lane->state];
    lane->block += state->step;
    lane->block[state->place] = (bits >> (-length & 63)) + bias;
    return bits << length;
}

/* Runs all lanes until one has passed its stop. */
INLINE void run_lanes_body(Rows *rows, JCOEF *const *stops) {
    const Tables *tables = rows->scan->tables;
    const uint8_t *data = rows->scan->stream.data;
    RowLane lanes[ROW_LANES];
    UNROLLED for (int i = 0; i < ROW_LANES; i++) lanes[i] = rows->lanes[i];
    for (int stopped = 0; !stopped;) {
        _Pragma("GCC unroll 1") for (int round = 0; round < BURST; round++) {
            UNROLLED for (int i = 0; i < ROW_LANES; i++)
                step(tables, &lanes[i], step(tables, &lanes[i], peek(data, lanes[i].position)));
        }
        UNROLLED for (int i = 0; i < ROW_LANES; i++) stopped |= lanes[i].block >= stops[i];
    }
    UNROLLED for (int i = 0; i < ROW_LANES; i++) rows->lanes[i] = lanes[i];
}
FOR_EACH_CPU(run_lanes, (Rows *rows, JCOEF *const *stops), (rows, stops))

/* Sends a lane from `position` to the next restart or the window's edge. */
static void aim(const Rows *rows, RowLane *lane, RowSlot *slot, size_t position) {
    const Scan *scan = rows->scan;
    size_t count = scan->interval - (slot->row * scan->columns + slot->reached) % scan->interval;
    if (count > rows->columns.end - slot->reached) count = rows->columns.end - slot->reached;
    *lane = (RowLane){position, state_before(scan->tables, 0), slot->stop - DCTSIZE2};
    slot->reached += count;
    slot->stop += count * scan->tables->blocks * DCTSIZE2;
}

static RowSlot *start_row(Rows *rows, RowLane *lane) {
    RowSlot *slot = &rows->slots[rows->next_started % ROW_SLOTS];
    slot->row = rows->next_started++;
    slot->first = rows->columns.start;
    Checkpoint point = checkpoint_before(rows->scan, rows->checkpoints, slot->row, &slot->first);
    memcpy(slot->dc, point.dc, sizeof slot->dc);
    slot->reached = slot->first;
    slot->stop = slot->blocks;
    slot->done = 0;
    size_t count = (rows->columns.end - slot->first) * rows->scan->tables->blocks;
    memset(slot->blocks, 0, count * sizeof(JBLOCK));
    aim(rows, lane, slot, point.position);
    return slot;
}

static void pass_stop(Rows *rows, int number) {
    const Scan *scan = rows->scan;
    RowSlot *slot = rows->working_on[number];
    RowLane *lane = &rows->lanes[number];
    if (slot->reached == (size_t)rows->columns.end) {
        slot->done = 1;
        rows->working_on[number] = NULL;
        return;
    }
    memset(slot->stop, 0, (lane->block + DCTSIZE2 - slot->stop) * sizeof(JCOEF));
    size_t interval = (slot->row * scan->columns + slot->reached) / scan->interval;
    aim(rows, lane, slot, scan->stream.restarts[interval]);
}

static void advance_lanes(Rows *rows) {
    int busy = 0;
    for (int i = 0; i < ROW_LANES; i++) {
        if (!rows->working_on[i] && rows->next_started < rows->rows.end &&
            rows->next_started < rows->row + ROW_SLOTS)
            rows->working_on[i] = start_row(rows, &rows->lanes[i]);
        if (rows->working_on[i]) busy = i;
    }
    JCOEF *stops[ROW_LANES];
    for (int i = 0; i < ROW_LANES; i++) {
        int source = rows->working_on[i] ? i : busy; /* An idle lane repeats another's work. */
        rows->lanes[i] = rows->lanes[source];
        stops[i] = rows->working_on[source]->stop;
    }
    run_lanes(rows, stops);
    for (int i = 0; i < ROW_LANES; i++)
        if (rows->working_on[i] && rows->lanes[i].block >= stops[i]) pass_stop(rows, i);
}

/* Waits for the next row, and passes the MCUs between its checkpoint and the window. */
static void enter_row(Rows *rows) {
    const Scan *scan = rows->scan;
    const Tables *tables = scan->tables;
    const RowSlot *slot = &rows->slots[rows->row % ROW_SLOTS];
    while (rows->next_started <= rows->row || !slot->done) advance_lanes(rows);
    memcpy(rows->dc, slot->dc, sizeof rows->dc);
    rows->next = slot->blocks;
    for (int column = slot->first; column < rows->column; column++)
        for (int i = 0; i < tables->blocks; i++, rows->next += DCTSIZE2)
            rows->dc[tables->component[i]] += rows->next[0];
    size_t mcu = rows->row * scan->columns + rows->column;
    rows->until_restart = scan->interval - mcu % scan->interval;
}

INLINE void copy_mcu_body(Rows *rows, JBLOCKROW *blocks) {
    const Tables *tables = rows->scan->tables;
    const JCOEF *from = rows->next;
    for (int i = 0, count = tables->blocks; i < count; i++, from += DCTSIZE2) {
        /* The DC goes in as part of a vector, or the transform's first load would wait for it. */
        typedef JCOEF Vector __attribute__((vector_size(32), aligned(2), may_alias));
        const Vector *source = (const Vector *)from;
        Vector *target = (Vector *)blocks[i];
        uint16_t *dc = &rows->dc[tables->component[i]];
        Vector first = source[0];
        first[0] = *dc += from[0];
        target[0] = first, target[1] = source[1], target[2] = source[2], target[3] = source[3];
    }
    rows->next = (JCOEF *)from;
}
FOR_EACH_CPU(copy_mcu, (Rows *rows, JBLOCKROW *blocks), (rows, blocks))

void next_mcu(Rows *rows, JBLOCKROW *blocks) {
    if (rows->row == rows->rows.end) return;
    if (rows->column == rows->columns.start) enter_row(rows);
    copy_mcu(rows, blocks);
    if (--rows->until_restart == 0) {
        memset(rows->dc, 0, sizeof rows->dc);
        rows->until_restart = rows->scan->interval;
    }
    if (++rows->column == rows->columns.end) {
        rows->column = rows->columns.start;
        rows->row++;
    }
}

int start_rows(Rows *rows, const Scan *scan, const uint8_t *checkpoints, Span down, Span across) {
    *rows = (Rows){scan, checkpoints, down, across, .next_started = down.start,
                   .row = down.start, .column = across.start};
    /* A lane begins one block before its first. */
    size_t size = (1 + (size_t)across.end * scan->tables->blocks + SPARE) * DCTSIZE2;
    JCOEF *blocks = scratch(FOR_BLOCKS, ROW_SLOTS * size * sizeof *blocks);
    if (!blocks) return 0;
    for (int i = 0; i < ROW_SLOTS; i++) rows->slots[i].blocks = blocks + i * size + DCTSIZE2;
    return 1;
}
