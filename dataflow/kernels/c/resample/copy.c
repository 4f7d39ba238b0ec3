#include "copy.h"

/* Pixels in one step of a copy that needs two passes, few enough to stay in the fastest cache. */
enum { CHUNK = 1024 };

#define FOR_COMMON_SIZES(size, CALL)                                                               \
    switch (size) {                                                                                \
    case 1: CALL(1); break;                                                                        \
    case 2: CALL(2); break;                                                                        \
    case 3: CALL(3); break;                                                                        \
    case 4: CALL(4); break;                                                                        \
    case 8: CALL(8); break;                                                                        \
    case 12: CALL(12); break;                                                                      \
    default: CALL(size);                                                                           \
    }

static void move_items(const uint8_t *from, ptrdiff_t from_step, uint8_t *to, ptrdiff_t to_step,
                       ptrdiff_t count, ptrdiff_t size) {
    if (from_step == size && to_step == size) {
        memcpy(to, from, (size_t)(count * size));
        return;
    }
#define MOVE(bytes)                                                                                \
    for (ptrdiff_t x = 0; x < count; x++)                                                          \
    memcpy(to + x * to_step, from + x * from_step, (size_t)(bytes))
    FOR_COMMON_SIZES(size, MOVE)
}

void gather_pixels(uint8_t *to, const uint8_t *base, const ptrdiff_t *offsets, ptrdiff_t count,
                   ptrdiff_t size) {
#define GATHER(bytes)                                                                              \
    for (ptrdiff_t x = 0; x < count; x++)                                                          \
    memcpy(to + x * (bytes), base + offsets[x], (size_t)(bytes))
    FOR_COMMON_SIZES(size, GATHER)
}

static void move_row(const Row *from, const Row *to) {
    if (from->item_size == 1 && WITH_AVX2(move_row_avx2(from, to))) return;
    if (has_whole_pixels(from) && has_whole_pixels(to)) {
        move_items(from->data, from->pixel_stride, to->data, to->pixel_stride, from->width,
                   from->channels * from->item_size);
        return;
    }
    for (ptrdiff_t c = 0; c < from->channels; c++)
        move_items(from->data + c * from->channel_stride, from->pixel_stride,
                   to->data + c * to->channel_stride, to->pixel_stride, from->width,
                   from->item_size);
}

/* Puts the bytes in the order of the output first, so that the formula runs straight through. */
static void compute_row(Row from, Row to, const Table *table) {
    if (apply_formula(&from, &to, table)) return;
    uint8_t bytes[FORMULA_CHANNELS * CHUNK];
    Row ordered = packed_row(bytes, 0, from.channels, 1);
    if (to.pixel_stride == to.item_size) ordered.pixel_stride = 1, ordered.channel_stride = CHUNK;
    for (ptrdiff_t x = 0; x < from.width; x += CHUNK) {
        Row values = from, results = to;
        values.data += x * from.pixel_stride;
        results.data += x * to.pixel_stride;
        values.width = results.width = ordered.width = smaller(from.width - x, CHUNK);
        move_row(&values, &ordered);
        if (!apply_formula(&ordered, &results, table)) look_up_row(&ordered, &results, table);
    }
}

void copy_row(Row from, Row to, const Table *table) {
    if (to.pixel_stride < 0) from = mirrored(from), to = mirrored(to);
    if (!table)
        move_row(&from, &to);
    else if (table->has_formula)
        compute_row(from, to, table);
    else
        look_up_row(&from, &to, table);
}

void stream_bytes(const uint8_t *from, uint8_t *to, ptrdiff_t size) {
    int overlap = (uintptr_t)to - (uintptr_t)from + (uintptr_t)size < 2 * (uintptr_t)size;
    if (overlap || !WITH_AVX2(stream_bytes_avx2(from, to, size))) memmove(to, from, (size_t)size);
}

static int rows_join(const Image *image) {
    return image->row_stride == image->width * image->pixel_stride;
}

/* Where all rows of the source are one, as in a fill, only the first need be computed. */
static int repeat_row(const Image *src, const Image *out, const Table *table) {
    Row first = row_of(out, 0);
    if (src->row_stride || src->height < 2 || !is_packed(&first)) return 0;
    copy_row(row_of(src, 0), first, table);
    for (ptrdiff_t y = 1; y < out->height; y++)
        memmove(row_of(out, y).data, first.data, (size_t)(first.width * first.pixel_stride));
    return 1;
}

void copy_image(const Image *src, const Image *out, const Table *table) {
    if (repeat_row(src, out, table)) return;
    Table begun = table ? begin_output(table, out) : (Table){0};
    if (begun.streams) locate_pages(out);
    ptrdiff_t rows_at_once = rows_join(src) && rows_join(out) ? larger(CHUNK / src->width, 1) : 1;
    for (ptrdiff_t y = 0; y < src->height; y += rows_at_once) {
        Row from = row_of(src, y), to = row_of(out, y);
        from.width = to.width = src->width * smaller(rows_at_once, src->height - y);
        copy_row(from, to, table ? &begun : NULL);
    }
    end_output(&begun);
}

Image with_packed_rows(const Image *src, void **memory) {
    Row first = row_of(src, 0);
    *memory = NULL;
    uintptr_t misaligned = ((uintptr_t)src->data | (uintptr_t)src->row_stride) & 3;
    if (is_packed(&first) && !(src->item_size == 4 && misaligned)) return *src;
    *memory = allocate(src->height * src->width, src->channels * src->item_size);
    Image packed = packed_image(*memory, src->height, src->width, src);
    if (*memory) copy_image(src, &packed, NULL);
    return packed;
}

void repeat_pixel(uint8_t *to, const uint8_t *pixel, ptrdiff_t size, ptrdiff_t count) {
    memcpy(to, pixel, (size_t)size);
    for (ptrdiff_t done = 1; done < count; done *= 2)
        memcpy(to + done * size, to, (size_t)(smaller(done, count - done) * size));
}

/* The outputs of one axis that fall inside the source, and the source pixel of the first. */
typedef struct {
    ptrdiff_t start, count, source;
} Overlap;

static Overlap overlap(int64_t first, int64_t step, ptrdiff_t outputs, ptrdiff_t length) {
    first = clamp(first, -outputs, length + outputs);
    ptrdiff_t entry = step > 0 ? -first : first - (length - 1);
    ptrdiff_t start = clamp(entry, 0, outputs), stop = clamp(entry + length, 0, outputs);
    return (Overlap){start, stop - start, first + start * step};
}

Status copy_window(const Image *src, const Image *out, Window window, const uint8_t *fill,
                   const Table *table) {
    if ((window.row_step != 1 && window.row_step != -1) ||
        (window.column_step != 1 && window.column_step != -1))
        return "a window's steps must be 1 or -1";
    Overlap rows = overlap(window.top, window.row_step, out->height, src->height);
    Overlap columns = overlap(window.left, window.column_step, out->width, src->width);
    Image inside = {0};
    if (rows.count && columns.count) {
        inside = window_of(*src, rows.source, columns.source, rows.count, columns.count);
        inside.row_stride *= window.row_step;
        inside.pixel_stride *= window.column_step;
    }
    if (inside.height == out->height && inside.width == out->width) {
        copy_image(&inside, out, table);
        return NULL;
    }
    ptrdiff_t pixels = out->height * out->width, size = src->channels * src->item_size;
    Image canvas = packed_image(allocate(pixels, size), out->height, out->width, src);
    if (!canvas.data) return NO_MEMORY;
    repeat_pixel(canvas.data, fill, size, pixels);
    if (inside.data) {
        Image place = window_of(canvas, rows.start, columns.start, rows.count, columns.count);
        copy_image(&inside, &place, NULL);
    }
    copy_image(&canvas, out, table);
    free(canvas.data);
    return NULL;
}

static int all_below(const int64_t *indices, ptrdiff_t count, ptrdiff_t length) {
    for (ptrdiff_t i = 0; i < count; i++)
        if (indices[i] < 0 || indices[i] >= length) return 0;
    return 1;
}

Status take_pixels(const Image *src, const Image *out, const int64_t *rows, const int64_t *columns,
                   const Table *table) {
    if (!all_below(rows, out->height, src->height) || !all_below(columns, out->width, src->width))
        return "an index lies outside the source";
    ptrdiff_t width = out->width, size = src->channels * src->item_size;
    ptrdiff_t *offsets = allocate(width, size + (ptrdiff_t)sizeof *offsets);
    if (!offsets) return NO_MEMORY;
    for (ptrdiff_t x = 0; x < width; x++) offsets[x] = columns[x] * src->pixel_stride;

    Row first = row_of(src, 0);
    Row taken = packed_row(offsets + width, width, src->channels, src->item_size);
    ptrdiff_t planes = has_whole_pixels(&first) ? 1 : src->channels;
    if (planes > 1) taken.pixel_stride = src->item_size, taken.channel_stride *= width;
    for (ptrdiff_t y = 0; y < out->height; y++) {
        if (y == 0 || rows[y] != rows[y - 1])
            for (ptrdiff_t c = 0; c < planes; c++)
                gather_pixels(taken.data + c * taken.channel_stride,
                              row_of(src, rows[y]).data + c * src->channel_stride, offsets, width,
                              size / planes);
        copy_row(taken, row_of(out, y), table);
    }
    free(offsets);
    return NULL;
}
