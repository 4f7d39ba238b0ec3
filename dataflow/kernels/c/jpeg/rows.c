#include "rows.h"

#include "scratch.h"

enum {
    BURST = 8,                     /* peeks between looks at the lanes' ends */
    SPARE = BURST * STEPS / 2 + 2, /* blocks that a lane may write beyond its stop */
};

size_t rows_slack(const Scan *scan) {
    return (scan->columns * scan->tables->blocks + SPARE) * BLOCK * LONGEST_SYMBOL / 8;
}

/* Decodes the symbol at the top of `bits`, and shifts it out. */
INLINE Lane step(const Tables *tables, Lane lane, const Symbol *symbol, uint64_t *bits) {
    Lane move = symbol->move;
    lane += tables->change[state_of(lane)] + move;
    Coefficient value = value_of(move, symbol->bias, *bits);
    *bits <<= length_of(move);
    tables->target[state_of(lane)][output_of(lane)] = value;
    return settled(lane);
}

INLINE Lane long_step(const Rows *rows, Lane lane) {
    const Tables *tables = rows->scan->tables;
    uint64_t bits = peek(rows->scan->stream.data, position_of(lane));
    Symbol symbol = any_symbol(&tables->meanings[tables->code[state_of(lane)]], bits);
    return step(tables, lane, &symbol, &bits);
}

/* Runs all lanes until one has passed its stop. */
INLINE void run_lanes_body(Rows *rows, const Lane *stops) {
    const Tables *tables = rows->scan->tables;
    Lane lanes[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) lanes[i] = rows->lanes[i];
    for (int stopped = 0; !stopped;) {
        ROLLED for (int round = 0; round < BURST; round++) {
            uint64_t bits[LANES];
            const uint8_t *data = rows->scan->stream.data;
            UNROLLED for (int i = 0; i < LANES; i++) bits[i] = peek(data, position_of(lanes[i]));
            UNROLLED for (int n = 0; n < STEPS; n++)
                UNROLLED for (int i = 0; i < LANES; i++) {
                    const Symbol *symbol = tables->lookup[state_of(lanes[i])];
                    symbol += top_bits(bits[i], LOOKUP_BITS);
                    Move move = symbol->move;
                    lanes[i] = step(tables, lanes[i], symbol, &bits[i]);
                    if (n == STEPS - 1 && RARELY(move == STALL))
                        lanes[i] = long_step(rows, lanes[i]);
                }
        }
        UNROLLED for (int i = 0; i < LANES; i++) stopped |= lanes[i] >= stops[i];
    }
    UNROLLED for (int i = 0; i < LANES; i++) rows->lanes[i] = lanes[i];
}
FOR_EACH_CPU(run_lanes, (Rows *rows, const Lane *stops), (rows, stops))

static size_t before_restart(const Scan *scan, size_t row, size_t column) {
    return scan->stream.interval - (row * scan->columns + column) % scan->stream.interval;
}

/* Sends a lane from `position` to the next restart or the window's edge. */
static void aim(const Rows *rows, Lane *lane, RowSlot *slot, size_t position) {
    const Scan *scan = rows->scan;
    size_t count = before_restart(scan, slot->row, slot->reached);
    if (count > rows->columns.end - slot->reached) count = rows->columns.end - slot->reached;
    *lane = make_lane(slot->stop - BLOCK, position, state_before(scan->tables, 0));
    slot->reached += count;
    slot->stop += count * scan->tables->blocks * BLOCK;
}

static RowSlot *start_row(Rows *rows, Lane *lane) {
    RowSlot *slot = &rows->slots[rows->next_started % ROW_SLOTS];
    slot->row = rows->next_started++;
    slot->first = rows->columns.start;
    Checkpoint point = checkpoint_before(rows->scan, rows->checkpoints, slot->row, &slot->first);
    memcpy(slot->dc, point.dc, sizeof slot->dc);
    slot->reached = slot->first;
    slot->stop = slot->start;
    slot->done = 0;
    size_t count = (rows->columns.end - slot->first) * rows->scan->tables->blocks;
    memset(rows->coefficients + slot->start, 0, count * BLOCK * sizeof(Coefficient));
    aim(rows, lane, slot, point.position);
    return slot;
}

static void pass_stop(Rows *rows, int number) {
    const Scan *scan = rows->scan;
    RowSlot *slot = rows->working_on[number];
    Lane *lane = &rows->lanes[number];
    if (slot->reached == (size_t)rows->columns.end) {
        slot->done = 1;
        rows->working_on[number] = NULL;
        return;
    }
    size_t beyond = output_of(*lane) + BLOCK - slot->stop;
    memset(rows->coefficients + slot->stop, 0, beyond * sizeof(Coefficient));
    size_t interval = (slot->row * scan->columns + slot->reached) / scan->stream.interval;
    aim(rows, lane, slot, scan->stream.restarts[interval]);
}

static void advance_lanes(Rows *rows) {
    int busy = 0;
    for (int i = 0; i < LANES; i++) {
        if (!rows->working_on[i] && rows->next_started < rows->rows.end &&
            rows->next_started < rows->next_given + ROW_SLOTS)
            rows->working_on[i] = start_row(rows, &rows->lanes[i]);
        if (rows->working_on[i]) busy = i;
    }
    Lane stops[LANES];
    for (int i = 0; i < LANES; i++) {
        int source = rows->working_on[i] ? i : busy; /* An idle lane repeats another's work. */
        rows->lanes[i] = rows->lanes[source];
        stops[i] = make_lane(rows->working_on[source]->stop, 0, 0);
    }
    run_lanes(rows, stops);
    for (int i = 0; i < LANES; i++)
        if (rows->working_on[i] && rows->lanes[i] >= stops[i]) pass_stop(rows, i);
}

/* Turns the differences between DC coefficients into their values, for the `count` blocks of each
 * MCU from `first` on, which are those of one component. */
INLINE void add_up_component(const Rows *rows, const RowSlot *slot, int first, int count) {
    const Scan *scan = rows->scan;
    size_t stride = scan->tables->blocks * BLOCK;
    size_t until_restart = before_restart(scan, slot->row, slot->first);
    uint16_t dc = slot->dc[scan->tables->component[first]];
    Coefficient *end = rows->coefficients + slot->stop;
    for (Coefficient *mcu = rows->coefficients + slot->start; mcu < end; mcu += stride) {
        ROLLED for (int i = first; i < first + count; i++) mcu[i * BLOCK] = dc += mcu[i * BLOCK];
        if (!--until_restart) dc = 0, until_restart = scan->stream.interval;
    }
}

static void add_up_dc(const Rows *rows, const RowSlot *slot) {
    const Tables *tables = rows->scan->tables;
    for (int first = 0, end = 1; first < tables->blocks; first = end++) {
        while (end < tables->blocks && tables->component[end] == tables->component[first]) end++;
        if (end - first == 1)
            add_up_component(rows, slot, first, 1);
        else
            add_up_component(rows, slot, first, end - first);
    }
}

Coefficient *next_row(Rows *rows) {
    if (rows->next_given == rows->rows.end) return NULL;
    RowSlot *slot = &rows->slots[rows->next_given % ROW_SLOTS];
    while (rows->next_started <= rows->next_given || !slot->done) advance_lanes(rows);
    rows->next_given++;
    add_up_dc(rows, slot);
    size_t passed = (rows->columns.start - slot->first) * rows->scan->tables->blocks;
    return rows->coefficients + slot->start + passed * BLOCK;
}

int start_rows(Rows *rows, const Scan *scan, const uint8_t *checkpoints, Span down, Span across) {
    *rows = (Rows){scan, checkpoints, down, across, .next_started = down.start,
                   .next_given = down.start};
    /* A lane begins one block before its first. */
    size_t size = (1 + (size_t)across.end * scan->tables->blocks + SPARE) * BLOCK;
    if (ROW_SLOTS * size >= OUTPUTS) return 0;
    for (int i = 0; i < ROW_SLOTS; i++) rows->slots[i].start = i * size + BLOCK;
    rows->coefficients = scratch(FOR_BLOCKS, ROW_SLOTS * size * sizeof(Coefficient));
    if (!rows->coefficients) return 0;
    Tables *tables = scan->tables;
    for (int i = 0; i < tables->period * BLOCK_STATES; i++)
        tables->target[i] = rows->coefficients + tables->place[i];
    return 1;
}
