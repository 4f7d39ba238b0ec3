#include "table.h"

Table make_table(const void *entries, ptrdiff_t channels, int item_size) {
    Table table = {.entries = entries, .item_size = item_size};
    if (item_size == 4 && channels <= FORMULA_CHANNELS)
        table.has_formula = WITH_AVX2(find_formula_avx2(&table, channels));
    return table;
}

SPECIALISED void look_up_channel(const uint8_t *from, ptrdiff_t from_step, uint8_t *to,
                                 ptrdiff_t to_step, ptrdiff_t count, const uint8_t *entries,
                                 int size) {
#pragma GCC unroll 8
    for (ptrdiff_t x = 0; x < count; x++)
        memcpy(to + x * to_step, entries + from[x * from_step] * (size_t)size, (size_t)size);
}

SPECIALISED void look_up(Row from, Row to, const uint8_t *entries, int size) {
    if (from.channels == 3 && is_packed(&from) && is_packed(&to)) {
#pragma GCC unroll 4
        for (ptrdiff_t x = 0; x < 3 * from.width; x += 3)
            for (int c = 0; c < 3; c++)
                memcpy(to.data + (x + c) * size, entries + (256 * c + from.data[x + c]) * size,
                       (size_t)size);
        return;
    }
    for (ptrdiff_t c = 0; c < from.channels; c++, entries += 256 * size) {
        const uint8_t *values = from.data + c * from.channel_stride;
        uint8_t *results = to.data + c * to.channel_stride;
        if (from.pixel_stride == 1 && to.pixel_stride == size)
            look_up_channel(values, 1, results, size, from.width, entries, size);
        else
            look_up_channel(values, from.pixel_stride, results, to.pixel_stride, from.width,
                            entries, size);
    }
}

void look_up_row(const Row *from, const Row *to, const Table *table) {
    switch (table->item_size) {
    case 1: look_up(*from, *to, table->entries, 1); break;
    case 2: look_up(*from, *to, table->entries, 2); break;
    case 4: look_up(*from, *to, table->entries, 4); break;
    default: look_up(*from, *to, table->entries, table->item_size);
    }
}
