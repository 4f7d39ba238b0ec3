/* What contrast, autocontrast and equalize need to know of an image of 1 or 3 channels. */
#include <string.h>

#include "color.h"

INLINE void sum_grey_loop(Source pixels, ptrdiff_t count, int channels, uint64_t *total) {
    enum { BLOCK = 1 << 16 }; /* So that a block's sum fits in 32 bits. */
    *total = 0;
    for (ptrdiff_t start = 0; start < count; start += BLOCK) {
        ptrdiff_t end = SMALLER(count, start + BLOCK);
        uint32_t sum = 0;
        if (channels == 1)
            for (ptrdiff_t i = start; i < end; i++)
                sum += pixels[i];
        else
            for (ptrdiff_t i = start; i < end; i++)
                sum += luma(pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]);
        *total += sum;
    }
}
DISPATCH(sum_grey, (Source pixels, ptrdiff_t count, int channels, uint64_t *total),
         (pixels, count, channels, total))

INLINE void find_extrema_loop(Source values, ptrdiff_t count, int channels, Target low,
                              Target high) {
    enum { LANES = 96 }; /* Whole pixels and whole vectors, so a lane keeps to one channel. */
    uint8_t lows[LANES], highs[LANES];
    memset(lows, 255, LANES);
    memset(highs, 0, LANES);
    for (ptrdiff_t start = 0; start < count; start += LANES)
        for (ptrdiff_t i = 0; i < SMALLER(count - start, LANES); i++) {
            lows[i] = SMALLER(lows[i], values[start + i]);
            highs[i] = LARGER(highs[i], values[start + i]);
        }
    memcpy(low, lows, channels);
    memcpy(high, highs, channels);
    for (int i = channels; i < LANES; i++) {
        low[i % channels] = SMALLER(low[i % channels], lows[i]);
        high[i % channels] = LARGER(high[i % channels], highs[i]);
    }
}
DISPATCH(find_extrema, (Source values, ptrdiff_t count, int channels, Target low, Target high),
         (values, count, channels, low, high))

void count_levels(Source values, ptrdiff_t count, int channels, int64_t *counts) {
    /* Neighbours are often equal. With tallies of their own they do not wait for each other. */
    enum { LANES = 6 };
    int64_t tallies[LANES][256] = {0};
    ptrdiff_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            tallies[lane][values[i + lane]]++;
    for (; i < count; i++)
        tallies[i % LANES][values[i]]++;
    memset(counts, 0, channels * 256 * sizeof *counts);
    for (int lane = 0; lane < LANES; lane++)
        for (int level = 0; level < 256; level++)
            counts[lane % channels * 256 + level] += tallies[lane][level];
}
