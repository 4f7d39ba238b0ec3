#include "resize.h"

#include "copy.h"

SPECIALISED void across_bytes(const Taps *taps, const uint8_t *from, Row to, ptrdiff_t channel,
                              int channels) {
    const ptrdiff_t *first = taps->first, *count = taps->count;
    const Weight *weights = taps->weights;
    ptrdiff_t stride = taps->stride, step = channels == 3 ? 3 : to.channels;
    int bits = taps->bits;
    for (ptrdiff_t x = 0; x < to.width; x++, weights += stride) {
        const uint8_t *pixel = from + first[x] * step + channel;
        int32_t sums[3] = {1 << (bits - 1), 1 << (bits - 1), 1 << (bits - 1)};
        for (ptrdiff_t k = 0; k < count[x]; k++, pixel += step)
            for (int c = 0; c < channels; c++) sums[c] += pixel[c] * weights[k].fixed;
        for (int c = 0; c < channels; c++)
            to.data[x * to.pixel_stride + (channel + c) * to.channel_stride] =
                clamp_byte(sums[c] >> bits);
    }
}

static void across_floats(const Taps *taps, const float *from, float *to, ptrdiff_t channels) {
    for (ptrdiff_t x = 0; x < taps->outputs; x++)
        for (ptrdiff_t c = 0; c < channels; c++) {
            const Weight *weights = taps->weights + x * taps->stride;
            float sum = 0.0f;
            for (ptrdiff_t k = 0; k < taps->count[x]; k++)
                sum += from[(taps->first[x] + k) * channels + c] * weights[k].real;
            *to++ = sum;
        }
}

static void across(const Resizer *job, const uint8_t *from, uint8_t *to) {
    Row row = job->layout;
    row.data = to;
    if (row.item_size == 4)
        across_floats(&job->columns, (const float *)from, (float *)to, row.channels);
    else if (row.channels == 3)
        across_bytes(&job->columns, from, row, 0, 3);
    else
        for (ptrdiff_t c = 0; c < row.channels; c++) across_bytes(&job->columns, from, row, c, 1);
}

static void down_bytes(const uint8_t *const *rows, const Weight *weights, ptrdiff_t count,
                       uint8_t *to, ptrdiff_t bytes, int bits) {
    for (ptrdiff_t x = 0; x < bytes; x += 32) {
        int32_t sums[32];
        for (int i = 0; i < 32; i++) sums[i] = 1 << (bits - 1);
        for (ptrdiff_t k = 0; k < count; k++) {
            /* Compilers vectorise the product of two 16-bit numbers far better. */
            int32_t weight = weights[k].fixed;
            if (bits == NARROW_BITS)
                for (int i = 0; i < 32; i++) sums[i] += rows[k][x + i] * (int16_t)weight;
            else
                for (int i = 0; i < 32; i++) sums[i] += rows[k][x + i] * weight;
        }
        for (int i = 0; i < 32; i++) to[x + i] = clamp_byte(sums[i] >> bits);
    }
}

static void down_floats(const uint8_t *const *rows, const Weight *weights, ptrdiff_t count,
                        float *restrict to, ptrdiff_t items) {
    memset(to, 0, (size_t)items * sizeof *to);
    for (ptrdiff_t k = 0; k < count; k++)
        for (ptrdiff_t x = 0; x < items; x++)
            to[x] += ((const float *)rows[k])[x] * weights[k].real;
}

/* Source row `y`: packed, aligned, and with room for vector loads to run over its end. */
static const uint8_t *readable_row(const Resizer *job, ptrdiff_t y) {
    Row row = row_of(&job->band, y - job->band_top);
    if (is_packed(&row) && job->band_end - row.data >= job->spare_bytes &&
        ((uintptr_t)row.data & (uintptr_t)(row.item_size - 1)) == 0)
        return row.data;
    uint8_t *spare = job->spare + (y & 1) * job->spare_bytes;
    copy_row(row, packed_row(spare, row.width, row.channels, row.item_size), NULL);
    return spare;
}

static uint8_t *place_of(const Resizer *job, ptrdiff_t y) {
    return job->ring + (y & (job->ring_size - 1)) * job->row_bytes;
}

/* Resizes source rows `y` and `next` across, with vectors. Returns whether it did. */
static int narrow_two(const Resizer *job, ptrdiff_t y, ptrdiff_t next) {
    const Image *band = &job->band;
    uint8_t *to[2] = {place_of(job, y), place_of(job, next)};
    if (job->takes_planes && band->pixel_stride == 1 && band->channel_stride > 0) {
        const uint8_t *from[2] = {row_of(band, y - job->band_top).data,
                                  row_of(band, next - job->band_top).data};
        ptrdiff_t read = 2 * band->channel_stride + band->width + across_slack(&job->columns);
        if (job->band_end - from[0] >= read && job->band_end - from[1] >= read)
            return WITH_AVX2(across_planes_avx2(job->plan, from, band->channel_stride, to));
    }
    const uint8_t *from[2] = {readable_row(job, y), readable_row(job, next)};
    return WITH_VECTORS(across_vectors(job->plan, from, to, 2 * band->row_stride));
}

/* Source row `y`, resized across. Vectors do the next row too, sharing the loads of the weights. */
static const uint8_t *narrowed_row(Resizer *job, ptrdiff_t y) {
    ptrdiff_t mask = job->ring_size - 1;
    if (job->held[y & mask] == y) return place_of(job, y);
    ptrdiff_t next = smaller(y + 1, job->band_top + job->band.height - 1);
    job->held[y & mask] = y;
    if (job->plan && narrow_two(job, y, next))
        job->held[next & mask] = next;
    else
        across(job, readable_row(job, y), place_of(job, y));
    return place_of(job, y);
}

/* Makes output row `y` from the narrowed `rows`, with vectors. Returns whether it did. */
static int down_with_vectors(const Resizer *job, const uint8_t **rows, ptrdiff_t y, uint8_t *to,
                             ptrdiff_t bytes) {
    const Taps *taps = &job->rows;
    const Weight *weights = taps->weights + y * taps->stride;
    if (job->layout.item_size == 4)
        return WITH_AVX2(down_floats_avx2(rows, weights, taps->count[y], to, bytes));
    return taps->bits == NARROW_BITS &&
           WITH_VECTORS(down_bytes_vectors(rows, weights, taps->count[y], to, bytes));
}

static void write_row(Resizer *job, ptrdiff_t y) {
    const Taps *taps = &job->rows;
    const uint8_t **rows = job->summed;
    const Row *done = &job->done, *to = &job->to;
    ptrdiff_t out_bytes = done->width * done->pixel_stride;
    job->to.data = job->first_output + y * job->output_stride;
    if (!job->has_table && is_packed(done) && is_packed(to) && out_bytes >= 32 &&
        down_with_vectors(job, rows, y, to->data, out_bytes))
        return;
    if (!down_with_vectors(job, rows, y, done->data, job->row_bytes)) {
        const Weight *weights = taps->weights + y * taps->stride;
        if (done->item_size == 4)
            down_floats(rows, weights, taps->count[y], (float *)done->data, job->row_bytes / 4);
        else
            down_bytes(rows, weights, taps->count[y], done->data, job->row_bytes, taps->bits);
    }
    if (!job->table.has_formula || !apply_formula(done, to, &job->table))
        copy_row(*done, *to, job->has_table ? &job->table : NULL);
}

Status start_resizer(Resizer *job, int item_size, const Image *out, const Resize *resize,
                     const Table *table) {
    if (resize->rows.count != out->height || resize->columns.count != out->width)
        return "the output's size is not the axes' counts";
    if ((unsigned)resize->filter > FILTER_AREA) return "unknown filter";
    int real = item_size == 4;
    Taps *rows = &job->rows, *columns = &job->columns;
    Status status = make_taps(rows, &resize->rows, resize->filter, resize->antialias, real, 0);
    if (!status)
        status = make_taps(columns, &resize->columns, resize->filter, resize->antialias, real,
                           out->pixel_stride < 0);
    if (status) return status;
    /* The column taps are listed backwards for a mirrored output. */
    job->to = out->pixel_stride < 0 ? mirrored(row_of(out, 0)) : row_of(out, 0);
    job->first_output = job->to.data, job->output_stride = out->row_stride;
    locate_pages(out);
    if ((job->has_table = table != NULL)) job->table = begin_output(table, out);

    ptrdiff_t pixel = out->channels * item_size, padded = round_up(out->width, 8);
    job->layout = packed_row(NULL, out->width, out->channels, item_size);
    if (!real && (out->pixel_stride == out->item_size || out->pixel_stride == -out->item_size))
        job->layout = in_planes(job->layout);
#if HAVE_AVX2 || HAVE_NEON
    if (vectors_on) job->plan = plan_across_vectors(columns, &job->layout);
#endif
    job->takes_planes = WITH_AVX2(takes_planes_avx2(job->plan));
    job->row_bytes = round_up(padded * pixel + (real ? 16 : 0), 32);
    for (job->ring_size = 2; job->ring_size <= rows->most;) job->ring_size *= 2;
    job->spare_bytes = round_up((columns->high - columns->low) * pixel + across_slack(columns), 32);
    /* One row more than the ring holds, for the finished row. */
    job->ring = allocate(job->ring_size + 1, job->row_bytes);
    job->held = allocate(job->ring_size, sizeof *job->held);
    job->summed = allocate(rows->most, sizeof *job->summed);
    job->spare = calloc(2, (size_t)job->spare_bytes);
    if (!job->ring || !job->held || !job->summed || !job->spare) return NO_MEMORY;
    job->done = job->layout, job->done.data = job->ring + job->ring_size * job->row_bytes;
    memset(job->ring, 0, (size_t)(job->ring_size * job->row_bytes));
    for (ptrdiff_t i = 0; i < job->ring_size; i++) job->held[i] = -1;
    return NULL;
}

void feed_resizer(Resizer *job, const Image *band, const uint8_t *end) {
    const Taps *taps = &job->rows;
    job->band_top += job->band.height;
    job->band = *band, job->band_end = end;
    for (; job->next_output < taps->outputs; job->next_output++) {
        ptrdiff_t y = job->next_output, first = taps->first[y];
        ptrdiff_t count = smaller(taps->count[y], job->band_top + band->height - first);
        for (ptrdiff_t k = 0; k < count; k++) job->summed[k] = narrowed_row(job, first + k);
        if (count < taps->count[y]) return;
        write_row(job, y);
    }
}

void end_resizer(Resizer *job) {
    end_output(&job->table);
    free_taps(&job->rows);
    free_taps(&job->columns);
    free(job->plan);
    free(job->ring);
    free(job->held);
    free(job->summed);
    free(job->spare);
}

Status resize_image(const Image *src, const Image *out, const Resize *resize, const Table *table) {
    Resizer job = {0};
    const Taps *rows = &job.rows, *columns = &job.columns;
    Status status = start_resizer(&job, src->item_size, out, resize, table);
    if (!status && (resize->top > rows->low || resize->top < rows->high - src->height ||
                    resize->left > columns->low || resize->left < columns->high - src->width))
        status = "the source lacks pixels that the output reads";
    if (!status) {
        Image read = window_of(*src, rows->low - resize->top, columns->low - resize->left,
                               rows->high - rows->low, columns->high - columns->low);
        locate_pages(&read);
        feed_resizer(&job, &read, end_of(src));
    }
    end_resizer(&job);
    return status;
}
