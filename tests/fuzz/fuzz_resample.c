/* Feeds the geometry kernels random shapes and strides, and numbers that make no sense.
 *
 * Usage: fuzz_resample SEED ROUNDS
 * Each array is a block of exactly its size, so the sanitizers see any access past it. Beyond
 * that, the vector and the portable code must write the same bytes or both refuse.
 */
#include <math.h>

#include "copy.h"
#include "harness.h"
#include "job.h"
#include "pyramid.h"
#include "random_window.h"
#include "warp.h"

typedef struct {
    Image image;
    uint8_t *memory, *block;
    size_t size;
} Array;

static long streamed;

/* Mostly `usual`, and now and then a number that no caller should give. */
static double number(double usual) {
    if (below(40)) return usual;
    return PICK(1, -1) *
           PICK(0, NAN, INFINITY, 1e300, 1e99, 1e18, 1e12, 3e9, 1e5, 1e-17, 1e-320, 0.5, 1, 64);
}

static ptrdiff_t whole(ptrdiff_t usual) {
    static const ptrdiff_t wild[] = {PTRDIFF_MAX, PTRDIFF_MIN, INT32_MAX, 1L << 40,
                                     1 << 26,     -(1 << 26),  -1,        0};
    return below(60) ? usual : wild[below(sizeof wild / sizeof *wild)];
}

static ptrdiff_t side(void) { return 1 + (ptrdiff_t)below((size_t)PICK(2, 9, 20, 20, 40)); }
static ptrdiff_t wide_side(void) { return below(12) ? side() : 1 + (ptrdiff_t)below(1100); }

/* Bytes below 64 make finite floats. Which NaN an operation gives is not defined. Pixels that are
 * all black or white make the largest sums. */
static uint8_t *random_bytes(size_t size, int item_size) {
    uint8_t *bytes = malloc(size);
    for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)below(item_size == 4 ? 64 : 256);
    if (item_size == 1 && below(4) == 0)
        for (size_t i = 0; i < size; i++) bytes[i] = bytes[i] < 128 ? 0 : 255;
    return bytes;
}

static Array make_array(ptrdiff_t height, ptrdiff_t width, ptrdiff_t channels, int item_size,
                        int is_planar) {
    static const int orders[][3] = {{2, 1, 0}, {2, 1, 0}, {2, 1, 0},
                                    {1, 0, 2}, {1, 0, 2}, {2, 0, 1}};
    const int *order = orders[is_planar ? 3 : below(6)];
    ptrdiff_t shape[] = {height, width, channels}, strides[3], size = item_size, start = 0;
    for (int i = 0; i < 3; i++) {
        int axis = order[i];
        ptrdiff_t stride = size + (below(axis ? 10 : 2) ? 0 : (ptrdiff_t)below(9));
        size += (shape[axis] - 1) * stride;
        if (below(axis == 2 ? 12 : 4) == 0) start += (shape[axis] - 1) * stride, stride = -stride;
        strides[axis] = stride;
    }
    size_t skew = below(8) == 0;
    uint8_t *block = random_bytes((size_t)size + skew, item_size);
    Image image = {block + skew + start, height,     width,      channels,
                   strides[0],           strides[1], strides[2], item_size};
    return (Array){image, block + skew, block, (size_t)size};
}

static Axis random_axis(ptrdiff_t length, ptrdiff_t count) {
    double scale = below(3) ? (double)length / (double)count : PICK(2, between(-4, 9));
    double offset = below(3) ? (scale - 1) / 2 : between(-9, (double)length + 9);
    /* A longer source would only be refused, after its weights had filled the memory. */
    return (Axis){smaller(whole(length), 4 * length),
                  number(scale),
                  number(offset),
                  number(fabs(scale)),
                  whole(0),
                  count};
}

static Canvas random_canvas(ptrdiff_t height, ptrdiff_t width) {
    Canvas canvas = {{1, 0, (int)between(-9, 9), 0, 1, (int)between(-9, 9), 0, 0, 1},
                     whole(height),
                     whole(width)};
    int entries = (int)PICK(0, 6, 6, 6, 8), hostile = below(3) == 0;
    for (int k = 0; k < 9; k++) {
        if (k < entries) canvas.matrix[k] += between(-1, 1) * (k < 6 ? 1 : 0.05);
        for (int tries = 0; tries < 6 * hostile; tries++)
            canvas.matrix[k] = number(canvas.matrix[k]);
    }
    if (below(4) == 0) canvas.matrix[1] = canvas.matrix[3] = 0; /* It only scales and shifts. */
    return canvas;
}

static Status fuzz_window(const Image *src, const Image *out, const Table *table,
                          const uint8_t *fill) {
    Window window = {whole(side() - 9), whole(side() - 9), whole(PICK(1, -1)), whole(PICK(1, -1))};
    return copy_window(src, out, window, fill, table);
}

static Status fuzz_take(const Image *src, const Image *out, const Table *table) {
    int64_t rows[out->height], columns[out->width];
    for (ptrdiff_t y = 0; y < out->height; y++) rows[y] = (int64_t)below((size_t)src->height);
    for (ptrdiff_t x = 0; x < out->width; x++) columns[x] = (int64_t)below((size_t)src->width);
    rows[0] = whole(rows[0]), columns[0] = whole(columns[0]);
    return take_pixels(src, out, rows, columns, table);
}

static Status fuzz_resize(const Image *src, const Image *out, const Table *table) {
    Resize resize = {random_axis(src->height, out->height),
                     random_axis(src->width, out->width),
                     (Filter)below(4),
                     (int)below(2),
                     whole(0),
                     whole(0)};
    return resize_image(src, out, &resize, table);
}

/* A decoder whose files are Images. It hands over bands of any height, each in a block of its own. */
static int serve_bands(const FileRegion *region, void *index, size_t index_size, RowSink sink) {
    const Image *src = (const Image *)region->data;
    (void)index, (void)index_size;
    if (region->top > src->height - region->height || region->left > src->width - region->width)
        return 0;
    for (ptrdiff_t y = 0, count; y < region->height; y += count) {
        count = smaller(1 + (y * 7 + region->width) % 17, region->height - y);
        ptrdiff_t size = count * region->width * src->channels + y % 3 * 100;
        Image rows = window_of(*src, region->top + y, region->left, count, region->width);
        Image band = packed_image(calloc(1, (size_t)size), count, region->width, src);
        if (sink.wants_planes) band.pixel_stride = 1, band.channel_stride = band.width;
        copy_image(&rows, &band, NULL);
        sink.take(sink.context, &band, band.data + size);
        free(band.data);
    }
    return 1;
}

static JobAxis random_job_axis(ptrdiff_t side, ptrdiff_t count) {
    ptrdiff_t first = (ptrdiff_t)below((size_t)side), length = side - first - below(2);
    Axis axis = random_axis(larger(length, 1), count);
    return (JobAxis){number(first), axis.length, axis.scale,     axis.offset,
                     axis.widen,    axis.start,  below(4) == 0, below(2)};
}

/* A file must give the bytes that its array does. */
static Status fuzz_job(const Image *src, const Image *out, const Table *table) {
    Job job = {random_job_axis(src->height, out->height), random_job_axis(src->width, out->width),
               number(1)};
    JobOptions options = {(Filter)below(4), (int)below(2), table, &(Decoder){serve_bands}};
    size_t size = (size_t)(out->height * out->width * out->channels * out->item_size);
    Image from_file = packed_image(calloc(2, size), out->height, out->width, out);
    Image from_array = packed_image(from_file.data + size, out->height, out->width, out);
    Status status = run_on_array(&job, src, out, &options);
    if (!run_on_file(&job, (const uint8_t *)src, 0, &from_file, &options) && !status) {
        copy_image(out, &from_array, NULL);
        require(!memcmp(from_file.data, from_array.data, size), "bands change the pixels");
        streamed++;
    }
    free(from_file.data);
    return status;
}

static Status fuzz_warp(const Image *src, const Image *out, const Table *table, const uint8_t *fill,
                        Interpolation interpolation) {
    Canvas canvases[] = {random_canvas(src->height + PICK(0, 0, 9), src->width + PICK(0, 0, 9)),
                         random_canvas(side(), wide_side())};
    Warp warp = {canvases,
                 PICK(1, 1, 2),
                 interpolation,
                 below(3) ? fill : NULL,
                 whole(PICK(0, 0, 3)),
                 whole(PICK(0, 0, 3)),
                 whole(0),
                 whole(0)};
    return warp_image(src, out, &warp, table);
}

static Status fuzz_remap(const Image *src, const Image *out, Interpolation interpolation) {
    ptrdiff_t count = out->height * out->width;
    float ys[count], xs[count];
    for (ptrdiff_t i = 0; i < count; i++) {
        ys[i] = (float)number(between(-1, (double)src->height));
        xs[i] = (float)number(between(-1, (double)src->width));
    }
    return remap_image(src, out, ys, xs, interpolation);
}

static void fuzz_random_window(void) {
    WindowRanges ranges = {(uint64_t)whole(3),
                           {number(0.08), number(1)},
                           {number(-0.3), number(0.3)},
                           (int)below(12)};
    int64_t size[2] = {whole(wide_side()), whole(side())}, window[4];
    if (draw_window(&ranges, random_state, size, window))
        for (int axis = 0; axis < 2; axis++)
            require(window[axis] >= 0 && window[2 + axis] > 0 &&
                        window[axis] <= size[axis] - window[2 + axis],
                    "a window leaves its image");
}

/* Within one block, so that the two ranges may overlap. */
static void fuzz_stream(void) {
    size_t size = below(400), room = size + below(600) + 1;
    size_t from = below(room - size + 1), to = below(room - size + 1);
    uint8_t *bytes = random_bytes(room, 1), *expected = memcpy(malloc(room), bytes, room);
    memmove(expected + to, expected + from, size);
    stream_bytes(bytes + from, bytes + to, (ptrdiff_t)size);
    require(!memcmp(bytes, expected, room), "streaming differs from memmove");
    free(bytes);
    free(expected);
}

static uint8_t *random_entries(ptrdiff_t channels, int item_size) {
    uint8_t *entries = random_bytes((size_t)(256 * channels * item_size), 1);
    for (ptrdiff_t c = 0, normalises = item_size == 4 && below(4); normalises && c < channels;
         c++) {
        float mean = (float)number(between(0, 1)), std = (float)number(between(0.1, 1));
        for (int x = 0; x < 256; x++)
            ((float *)entries)[256 * c + x] = ((float)x / 255 - mean) / std;
    }
    return entries;
}

enum { COPY, WINDOW, TAKE, RESIZE, JOB, WARP, REMAP, PYRAMID };

/* One call, made from the random state alone. The caller frees the output. */
static Status call(Array *result) {
    int kernel = (int)PICK(COPY, WINDOW, TAKE, RESIZE, RESIZE, RESIZE, JOB, JOB, WARP, WARP, WARP,
                           REMAP, PYRAMID);
    Interpolation interpolation = (Interpolation)below(3);
    int moves =
        kernel <= TAKE || ((kernel == WARP || kernel == REMAP) && interpolation == SAMPLE_NEAREST);
    int size = (int)(moves ? PICK(1, 1, 1, 2, 4, 8) : kernel == JOB ? 1 : PICK(1, 1, 4));
    int mapped = size == 1 && kernel <= WARP && below(2),
        out_size = mapped ? (int)PICK(1, 2, 4, 4) : size;
    ptrdiff_t channels = (ptrdiff_t)PICK(1, 1, 2, 3, 3, 3, 4, 5), height = side(),
              width = wide_side();
    /* Colour pictures that are scaled modestly into planes have vector code of their own. */
    int is_photo = (kernel == RESIZE || kernel == JOB) && size == 1 && below(4) == 0;
    if (is_photo) channels = 3, width = 16 + (ptrdiff_t)below(120);
    Array source = make_array(height, width, channels, size, 0);
    if (is_photo)
        height = side(), width = 30 + (ptrdiff_t)below(70);
    else if (kernel == PYRAMID || (kernel == RESIZE && below(6) == 0))
        height = (height + 1) / 2, width = (width + 1) / 2;
    else if (kernel != COPY)
        height = side(), width = wide_side();
    *result = make_array(height, width, channels, out_size, is_photo);

    uint8_t *fill = random_bytes((size_t)(channels * size), size);
    uint8_t *entries = mapped ? random_entries(channels, out_size) : NULL;
    Table lookup = mapped ? make_table(entries, channels, out_size) : (Table){0};
    const Table *table = mapped ? &lookup : NULL;
    const Image *src = &source.image, *out = &result->image;
    Status status = NULL;
    switch (kernel) {
    case COPY: copy_image(src, out, table); break;
    case WINDOW: status = fuzz_window(src, out, table, fill); break;
    case TAKE: status = fuzz_take(src, out, table); break;
    case RESIZE: status = fuzz_resize(src, out, table); break;
    case JOB: status = fuzz_job(src, out, table); break;
    case WARP: status = fuzz_warp(src, out, table, fill, interpolation); break;
    case REMAP: status = fuzz_remap(src, out, interpolation); break;
    default: status = halve_image(src, out, below(2) ? fill : NULL);
    }
    free(source.block);
    free(fill);
    free(entries);
    return status;
}

int main(int count, char **arguments) {
    require(count == 3, "usage: fuzz_resample SEED ROUNDS");
    random_state = strtoull(arguments[1], NULL, 10);
    long refused = 0, rounds = atol(arguments[2]);
    for (round_number = 0; round_number < rounds; round_number++) {
        begin_round();
        fuzz_random_window();
        fuzz_stream();
        Array outputs[2];
        Status statuses[2];
        uint64_t start = random_state;
        for (int vectors = 0; vectors < 2; vectors++) {
            random_state = start;
            vectors_on = vectors && cpu_has_vectors();
            statuses[vectors] = call(&outputs[vectors]);
        }
        require(statuses[0] == statuses[1], "only one path refused");
        require(!memcmp(outputs[0].memory, outputs[1].memory, outputs[0].size), "the paths differ");
        refused += statuses[0] != NULL;
        free(outputs[0].block);
        free(outputs[1].block);
    }
    printf("compared %ld refused %ld streamed %ld neon %d\n", rounds - refused, refused, streamed,
           HAVE_NEON);
    return 0;
}
