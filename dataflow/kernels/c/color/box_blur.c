/* Pillow's Gaussian blur: three box filters across, then three down, each rounded to uint8. */
#include <string.h>

#include "color.h"

enum { PASSES = 3 };

/* Rows are filtered in whole vectors, so the scratch rows have room for the excess. */
static ptrdiff_t rounded_length(const Image *src) {
    return (src->width * src->channels + 31) / 32 * 32;
}

static ptrdiff_t padded_length(const Image *src, Box box) {
    return rounded_length(src) + 2 * (box.radius + 1) * src->channels;
}

static ptrdiff_t plane_size(const Image *src, Box box) {
    return (src->height + 2 * (box.radius + 1)) * rounded_length(src);
}

size_t box_blur_scratch(const Image *src, Box box) {
    return rounded_length(src) * sizeof(uint32_t) +
           2 * (padded_length(src, box) + plane_size(src, box));
}

INLINE uint8_t weigh(uint32_t inside, uint16_t beyond, Box box) {
    return (inside * box.inner + beyond * box.outer + (1u << 23)) >> 24;
}

/* Filters `length` values whose neighbours lie `step` bytes away. */
INLINE void filter(Source in, Target out, ptrdiff_t length, ptrdiff_t step, Box box,
                   uint32_t *restrict sums) {
    ptrdiff_t reach = (box.radius + 1) * step;
#if HAVE_AVX2
    if (vectors_in_use && box.radius <= MAX_VECTOR_RADIUS) {
        box_filter_avx2(in, out, length, step, box);
        return;
    }
#endif
    if (box.radius == 0) {
        for (ptrdiff_t i = 0; i < length; i++)
            out[i] = weigh(in[i], in[i - reach] + in[i + reach], box);
        return;
    }
    for (ptrdiff_t i = 0; i < length; i++)
        sums[i] = (uint16_t)(in[i - step] + in[i] + in[i + step]);
    for (ptrdiff_t offset = 2 * step; offset < reach; offset += step)
        for (ptrdiff_t i = 0; i < length; i++)
            sums[i] += (uint16_t)(in[i - offset] + in[i + offset]);
    for (ptrdiff_t i = 0; i < length; i++)
        out[i] = weigh(sums[i], in[i - reach] + in[i + reach], box);
}

/* Repeats the first and the last of `count` items, `margin` times each. */
INLINE void repeat_edges(uint8_t *items, ptrdiff_t count, ptrdiff_t size, ptrdiff_t margin) {
    uint8_t *last = items + (count - 1) * size;
    for (ptrdiff_t i = 1; i <= margin; i++) {
        memcpy(items - i * size, items, size);
        memcpy(last + i * size, last, size);
    }
}

void box_blur(const Image *src, const Image *out, Box box, void *scratch) {
    ptrdiff_t step = src->channels, length = src->width * step, margin = box.radius + 1;
    ptrdiff_t stride = rounded_length(src), padded = padded_length(src, box);
    uint32_t *sums = scratch;
    uint8_t *spare = (uint8_t *)(sums + stride);
    uint8_t *rows[2] = {spare + margin * step, spare + padded + margin * step};
    uint8_t *first_plane = spare + 2 * padded + margin * stride;
    uint8_t *planes[2] = {first_plane, first_plane + plane_size(src, box)};
    memset(spare, 0, 2 * padded);

    for (ptrdiff_t y = 0; y < src->height; y++) {
        memcpy(rows[0], src->data + y * length, length);
        for (int pass = 0; pass < PASSES; pass++) {
            uint8_t *target = pass == PASSES - 1 ? planes[0] + y * stride : rows[(pass + 1) % 2];
            if (step == 3) /* A constant size saves the calls to memcpy. */
                repeat_edges(rows[pass % 2], src->width, 3, margin);
            else
                repeat_edges(rows[pass % 2], src->width, step, margin);
            filter(rows[pass % 2], target, stride, step, box, sums);
        }
    }
    for (int pass = 0; pass < PASSES; pass++) {
        uint8_t *from = planes[pass % 2], *to = planes[(pass + 1) % 2];
        repeat_edges(from, src->height, stride, margin);
        for (ptrdiff_t y = 0; y < src->height; y++)
            filter(from + y * stride, to + y * stride, stride, stride, box, sums);
    }
    for (ptrdiff_t y = 0; y < src->height; y++)
        memcpy(out->data + y * length, planes[PASSES % 2] + y * stride, length);
}
