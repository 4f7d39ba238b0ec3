/* Grey, and Pillow's blends towards it or towards one level. */
#include <string.h>

#include "color.h"

enum { BLOCK = 1024 };

INLINE void to_grey_loop(Source rgb, Target out, ptrdiff_t count, int out_channels) {
    if (out_channels == 1) {
        for (ptrdiff_t i = 0; i < count; i++)
            out[i] = luma(rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]);
        return;
    }
    for (ptrdiff_t i = 0; i < count; i++)
        out[3 * i] = out[3 * i + 1] = out[3 * i + 2] =
            luma(rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]);
}
DISPATCH(to_grey, (Source rgb, Target out, ptrdiff_t count, int out_channels),
         (rgb, out, count, out_channels))

void blend(Source bases, Source values, Target out, ptrdiff_t count, float factor) {
    ptrdiff_t done = 0;
#if HAVE_AVX2
    if (vectors_in_use)
        done = blend_avx2(bases, values, out, count, factor);
#endif
    for (ptrdiff_t i = done; i < count; i++) {
        int result = (int)((float)bases[i] + factor * (float)(values[i] - bases[i]));
        out[i] = SMALLER(LARGER(result, 0), 255);
    }
}

void saturate(Source rgb, Target out, ptrdiff_t count, float factor) {
    uint8_t grey[3 * BLOCK];
    for (ptrdiff_t start = 0; start < count; start += BLOCK) {
        ptrdiff_t length = SMALLER(count - start, BLOCK);
        to_grey(rgb + 3 * start, grey, length, 3);
        blend(grey, rgb + 3 * start, out + 3 * start, 3 * length, factor);
    }
}

void blend_level(Source values, Target out, ptrdiff_t count, uint8_t level, float factor) {
    uint8_t levels[BLOCK];
    memset(levels, level, BLOCK);
    for (ptrdiff_t start = 0; start < count; start += BLOCK)
        blend(levels, values + start, out + start, SMALLER(count - start, BLOCK), factor);
}
