/* Pillow's sharpness: a blend with the 3x3 SMOOTH filter, which leaves the outer ring alone. */
#include <string.h>

#include "color.h"

INLINE uint16_t column_sum(Source centre, ptrdiff_t stride) {
    return centre[-stride] + centre[0] + centre[stride];
}

INLINE void smooth(Source values, Target out, ptrdiff_t count, ptrdiff_t step, ptrdiff_t stride) {
    for (ptrdiff_t i = 0; i < count; i++) {
        uint16_t sum = column_sum(values + i - step, stride) + column_sum(values + i, stride) +
                       column_sum(values + i + step, stride) + 4 * values[i] + 6;
        out[i] = sum / 13;
    }
}

/* The inner rows are filtered as one long row, and the first and last columns put back after. */
INLINE void sharpen_loop(const Image *src, const Image *out, float factor) {
    enum { BLOCK = 2048 };
    uint8_t smoothed[BLOCK];
    ptrdiff_t step = src->channels, stride = src->width * step,
              last_row = (src->height - 1) * stride;
    for (ptrdiff_t start = stride + step; start < last_row - step; start += BLOCK) {
        ptrdiff_t length = SMALLER(last_row - step - start, BLOCK);
        smooth(src->data + start, smoothed, length, step, stride);
        blend(smoothed, src->data + start, out->data + start, length, factor);
    }
    for (ptrdiff_t row = stride; row <= last_row; row += stride)
        memcpy(out->data + row - step, src->data + row - step, 2 * step);
    memcpy(out->data, src->data, stride);
    memcpy(out->data + last_row, src->data + last_row, stride);
}
DISPATCH(sharpen, (const Image *src, const Image *out, float factor), (src, out, factor))
