#include "soften.h"

#include "copy.h"

static void soften_rows(const Image *src, const Image *out, Softening row) {
    void *spare = row.to;
    for (ptrdiff_t y = 0; y < out->height; y++) {
        for (int k = 0; k < 3; k++)
            row.rows[k] = row_of(src, clamp(y + k - 1, 0, src->height - 1)).data;
        Row to = row_of(out, y);
        row.to = to.item_size == 1 && is_packed(&to) ? to.data : spare;
        if (!WITH_AVX2(soften_row_avx2(&row))) soften_row(&row);
        if (row.to == spare)
            copy_row(packed_row(spare, to.width, to.channels, to.item_size), to, NULL);
    }
}

Status soften_image(const Image *src, const Image *out, int down, int across) {
    if (out->height != src->height || out->width != src->width)
        return "the source and the output differ in shape";
    if (down < 0 || down > 64 || across < 0 || across > 64) return "a weight is outside 0 to 64";
    void *copied;
    Image packed = with_packed_rows(src, &copied);
    /* The sums take two of three parts, and a finished row the last. */
    ptrdiff_t part = round_up((src->width + 2) * packed.pixel_stride, 32);
    uint8_t *memory = allocate(3, part);
    Status status = packed.data && memory ? NULL : NO_MEMORY;
    if (!status)
        soften_rows(&packed, out,
                    (Softening){.width = src->width,
                                .channels = src->channels,
                                .item_size = src->item_size,
                                .down = (uint16_t)down,
                                .across = (uint16_t)across,
                                .sums = memory,
                                .to = memory + 2 * part});
    free(copied);
    free(memory);
    return status;
}
