/* Draws the window that RandomResizedCrop.draw does, where that is beyond doubt. */
#ifndef DATAFLOW_RESAMPLE_RANDOM_WINDOW_H
#define DATAFLOW_RESAMPLE_RANDOM_WINDOW_H

#include <stdint.h>

typedef struct {
    uint64_t draw_id;
    double scale[2], log_ratio[2]; /* the ends of each range */
    int attempts;
} WindowRanges;

/* Gives the top, left, height and width of a window on `size`. Returns 0 if no attempt fits, or a
 * side lies so near a half that another library's exp might round it the other way. */
int draw_window(const WindowRanges *ranges, uint64_t key, const int64_t size[2], int64_t window[4]);

#endif
