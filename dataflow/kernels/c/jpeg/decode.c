/* For a baseline file, libjpeg is told that the image is just the MCUs around the region, and is
 * given their samples from our own Huffman decoder. It still checks the tables, upsamples and
 * converts the colours.
 */
#include "decode.h"

#include "hooks.h"
#include "rows.h"
#include "scratch.h"

int vectors_in_use;

typedef struct {
    Transform transform;
    Scan scan;
    Rows rows;
} Decoder;

/* Takes the place of the library's own reading of a row of MCUs. */
static int give_samples(j_decompress_ptr info, JSAMPIMAGE planes) {
    Decoder *decoder = info->client_data;
    /* A grey image has MCUs of one block, but its sampling factor still sets the rows asked for. */
    int count = info->comps_in_scan == 1 ? info->cur_comp_info[0]->v_samp_factor : 1;
    JCOEF *blocks;
    for (int row = 0; row < count && (blocks = next_row(&decoder->rows)); row++)
        transform_row(&decoder->transform, info, blocks, planes, row);
    return JPEG_ROW_COMPLETED;
}

static int divide_up(int a, int b) { return (a + b - 1) / b; }

/* Returns the scan's checkpoints, from the index or else from a pass over the whole scan, which
 * also shows that every block is there. NULL if one is not. */
static const uint8_t *open_scan(const Jpeg *jpeg, j_decompress_ptr info, Index index,
                                Decoder *decoder) {
    Scan *scan = &decoder->scan;
    *scan = (Scan){build_tables(info, decoder->transform.places),
                   .rows = divide_up(jpeg->height, jpeg->mcu_height),
                   .columns = divide_up(jpeg->width, jpeg->mcu_width),
                   .components = jpeg->components};
    if (!scan->tables) return NULL;
    size_t mcus = scan->rows * scan->columns, size = checkpoints_size(scan);
    scan->interval = info->restart_interval ? info->restart_interval : mcus;
    if (scan->interval > mcus) scan->interval = mcus;
    uint8_t *checkpoints = scratch(FOR_CHECKPOINTS, size);
    size_t intervals = (mcus - 1) / scan->interval + 1;
    if (!checkpoints || !unstuff(jpeg, intervals, rows_slack(scan), &scan->stream)) return NULL;

    uint64_t key = index.size ? checksum(jpeg->data, jpeg->size, 0) : 0;
    if (index_find(index, key, checkpoints, size)) return checkpoints;
    const uint32_t *starts = find_blocks(scan);
    if (!starts) return NULL;
    write_checkpoints(scan, starts, checkpoints);
    index_add(index, key, checkpoints, size);
    return checkpoints;
}

/* One axis of the part of the image that the library is shown. */
typedef struct {
    int origin; /* in reduced pixels */
    int size;   /* in full pixels */
    Span mcus;
} Window;

static Window window_on(int first, int count, int mcu, int size, int reduce) {
    Span span = span_with_margin(first, count, mcu, size, reduce);
    int start = span.start * reduce, end = span.end * reduce < size ? span.end * reduce : size;
    return (Window){span.start, end - start, {start / mcu, divide_up(end, mcu)}};
}

static Outcome read_window(Library *library, const Jpeg *jpeg, Request *request, Index index) {
    int reduce = request->reduce;
    Window down = window_on(request->top, request->height, jpeg->mcu_height, jpeg->height, reduce);
    Window across = window_on(request->left, request->width, jpeg->mcu_width, jpeg->width, reduce);
    start_library(library, jpeg, jpeg->scan_offset, down.size, across.size, request);
    j_decompress_ptr info = &library->info;
    Decoder decoder;
    choose_transform(&decoder.transform, info, ((InverseDct *)info->idct)->transforms);
    const uint8_t *checkpoints = open_scan(jpeg, info, index, &decoder);
    if (!checkpoints ||
        !start_rows(&decoder.rows, &decoder.scan, checkpoints, down.mcus, across.mcus))
        return DECLINED;
    info->client_data = &decoder;
    ((CoefficientController *)info->coef)->decompress_data = give_samples;
    read_region(library, down.origin, across.origin, request);
    return DECODED;
}

static Outcome decode_baseline(const Jpeg *jpeg, Request *request, Index index) {
    Library library;
    if (setjmp(library.on_error)) return library_failure(&library, request);
    Outcome outcome = read_window(&library, jpeg, request, index);
    jpeg_destroy_decompress(&library.info);
    return outcome;
}

Outcome decode_jpeg(const Jpeg *jpeg, Request *request, int seek, Index index) {
    /* The library refuses a larger image, and must do so whatever the region. */
    int ours = seek && jpeg->baseline && jpeg->height <= JPEG_MAX_DIMENSION &&
               jpeg->width <= JPEG_MAX_DIMENSION;
    Outcome outcome = ours ? decode_baseline(jpeg, request, index) : DECLINED;
    if (outcome == DECLINED) outcome = decode_with_library(jpeg, request, ours);
    trim_scratch();
    return outcome;
}

static int accepts_tables(const Jpeg *jpeg) {
    Library library;
    Request request = {.channels = jpeg->components, .reduce = 1};
    if (setjmp(library.on_error)) return library_failure(&library, &request), 0;
    start_library(&library, jpeg, jpeg->scan_offset, jpeg->height, jpeg->width, &request);
    jpeg_destroy_decompress(&library.info);
    return 1;
}

int count_sound_scans(const Jpeg *jpeg) {
    int scans = count_ordinary_scans(jpeg);
    return scans == 1 ? jpeg->baseline && accepts_tables(jpeg) : scans;
}
