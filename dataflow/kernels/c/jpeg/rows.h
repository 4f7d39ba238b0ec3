/* Decodes the coefficients of a window of MCUs, several rows at once, and hands them out in order. */
#ifndef DATAFLOW_ROWS_H
#define DATAFLOW_ROWS_H

#include "scan.h"

#ifndef ROW_LANES
#define ROW_LANES 4
#endif
enum { ROW_SLOTS = 2 * ROW_LANES };

typedef struct {
    size_t position, state;
    JCOEF *block;
} RowLane;

/* A row being decoded, or waiting to be handed out. */
typedef struct {
    JCOEF *blocks;
    JCOEF *stop;     /* the end of what its lane can decode without a restart */
    size_t row;      /* in the scan */
    size_t first;    /* the column at which `blocks` begins */
    size_t reached;  /* the column at `stop` */
    uint16_t dc[4];  /* before `first` */
    int done;
} RowSlot;

typedef struct {
    const Scan *scan;
    const uint8_t *checkpoints;
    Span rows, columns; /* in MCUs */
    RowSlot slots[ROW_SLOTS];
    RowLane lanes[ROW_LANES];
    RowSlot *working_on[ROW_LANES];
    int next_started; /* the row */
    /* The next MCU to hand out: */
    int row, column;
    JCOEF *next;
    size_t until_restart;
    uint16_t dc[4];
} Rows;

/* How far past the stream's end a lane can read, from the worst of checkpoints. */
size_t rows_slack(const Scan *scan);

/* Returns 0 if memory is short. */
int start_rows(Rows *rows, const Scan *scan, const uint8_t *checkpoints, Span down, Span across);

void next_mcu(Rows *rows, JBLOCKROW *blocks);

#endif
