#include "job.h"

const char NOT_DECODED[] = "the file was not decoded";

static const char BAD_CROP[] = "a crop must lie on whole pixels within its source";

static int is_count(double value, double least) {
    return value >= least && value <= 1 << 30 && value == (int)value;
}

static int is_valid(const JobAxis *axis) {
    return is_count(axis->first, 0) && is_count(axis->length, 1) && is_count(axis->start, 0);
}

static Axis axis_of(const JobAxis *axis, ptrdiff_t count) {
    return (Axis){(ptrdiff_t)axis->length, axis->scale, axis->offset, axis->widen,
                  (ptrdiff_t)axis->start,  count};
}

static Resize resize_of(const Job *job, const Image *out, const JobOptions *options) {
    return (Resize){axis_of(&job->rows, out->height), axis_of(&job->columns, out->width),
                    options->filter, options->antialias, 0, 0};
}

static Image flipped(Image image, int rows, int columns) {
    if (rows) image.data += (image.height - 1) * image.row_stride, image.row_stride *= -1;
    if (columns) image.data += (image.width - 1) * image.pixel_stride, image.pixel_stride *= -1;
    return image;
}

static Image output_of(const Job *job, const Image *out) {
    return flipped(*out, job->rows.mirrored != 0, job->columns.mirrored != 0);
}

Status run_on_array(const Job *job, const Image *src, const Image *out, const JobOptions *options) {
    const JobAxis *rows = &job->rows, *columns = &job->columns;
    if (!is_valid(rows) || !is_valid(columns) || rows->first + rows->length > (double)src->height ||
        columns->first + columns->length > (double)src->width)
        return BAD_CROP;
    Resize resize = resize_of(job, out, options);
    Image crop = window_of(*src, (ptrdiff_t)rows->first, (ptrdiff_t)columns->first,
                           resize.rows.length, resize.columns.length);
    Image from = flipped(crop, rows->reversed != 0, columns->reversed != 0);
    Image to = output_of(job, out);
    return resize_image(&from, &to, &resize, options->table);
}

typedef struct {
    Resizer resizer;
    int reversed;
} Feed;

static void take_band(void *context, const Image *band, const uint8_t *end) {
    Feed *feed = context;
    Image rows = flipped(*band, 0, feed->reversed);
    feed_resizer(&feed->resizer, &rows, end);
}

Status run_on_file(const Job *job, const uint8_t *data, size_t size, const Image *out,
                   const JobOptions *options) {
    if (!is_valid(&job->rows) || !is_valid(&job->columns) || !is_count(job->reduce, 1))
        return BAD_CROP;
    if (!options->decoder || job->rows.reversed != 0 || !(job->rows.scale > 0))
        return "a file needs a decoder, and is read from the top down";
    Resize resize = resize_of(job, out, options);
    Feed feed = {.reversed = job->columns.reversed != 0};
    Image to = output_of(job, out);
    Status status = start_resizer(&feed.resizer, 1, &to, &resize, options->table);
    if (!status) {
        const Taps *rows = &feed.resizer.rows, *columns = &feed.resizer.columns;
        ptrdiff_t left = feed.reversed ? resize.columns.length - columns->high : columns->low;
        FileRegion region = {data,
                             size,
                             (int)((ptrdiff_t)job->rows.first + rows->low),
                             (int)((ptrdiff_t)job->columns.first + left),
                             (int)(rows->high - rows->low),
                             (int)(columns->high - columns->low),
                             (int)smaller(out->channels, 5),
                             (int)job->reduce};
        RowSink sink = {take_band, &feed, feed.resizer.takes_planes && !feed.reversed};
        if (!options->decoder->decode(&region, options->index, options->index_size, sink))
            status = NOT_DECODED;
    }
    end_resizer(&feed.resizer);
    return status;
}
