#include "copy.h"
#include "pyramid_row.h"

static void halve_rows(const Image *src, const Image *out, Halving row) {
    for (ptrdiff_t y = 0; y < out->height; y++) {
        for (int k = 0; k < 5; k++) {
            ptrdiff_t wanted = 2 * y + 1 - src->height % 2 + k - 2;
            ptrdiff_t inside = clamp(wanted, 0, src->height - 1);
            row.rows[k] = row.fill && wanted != inside ? row.fill : row_of(src, inside).data;
        }
        if (!WITH_AVX2(halve_row_avx2(&row))) halve_row(&row);
        copy_row(packed_row(row.to, out->width, out->channels, out->item_size), row_of(out, y),
                 NULL);
    }
}

Status halve_image(const Image *src, const Image *out, const uint8_t *fill) {
    if (out->height != (src->height + 1) / 2 || out->width != (src->width + 1) / 2)
        return "the output must be half the source's size, rounded up";
    void *copied;
    Image packed = with_packed_rows(src, &copied);
    /* The sums take two of four parts, the finished row one, and a row of fill the last. */
    ptrdiff_t part = round_up((src->width + 4) * packed.pixel_stride, 32);
    uint8_t *memory = allocate(4, part);
    Status status = packed.data && memory ? NULL : NO_MEMORY;
    if (!status) {
        if (fill) repeat_pixel(memory + 3 * part, fill, packed.pixel_stride, src->width);
        halve_rows(&packed, out,
                   (Halving){.fill = fill ? memory + 3 * part : NULL,
                             .width = src->width,
                             .channels = src->channels,
                             .item_size = src->item_size,
                             .sums = memory,
                             .to = memory + 2 * part});
    }
    free(copied);
    free(memory);
    return status;
}
