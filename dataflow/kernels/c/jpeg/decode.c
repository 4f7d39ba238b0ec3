/* For a baseline file, libjpeg is told that the image is just the MCUs around the region, and is
 * given their coefficients by our own Huffman decoder. The transform, upsampling and colour
 * conversion stay the library's, so the pixels are the library's too.
 */
#include "decode.h"

#include "rows.h"
#include "scratch.h"

int vectors_in_use;

/* How libjpeg's private `struct jpeg_entropy_decoder` begins. Few systems install the header that
 * says so, and the library loaded may be another than the one built against, so
 * library_accepts_blocks tries it out. */
typedef struct {
#ifndef DATAFLOW_TEST_OTHER_LAYOUT
    void (*start_pass)(j_decompress_ptr);
#endif
    boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW *);
} EntropyDecoder;

static boolean count_call(j_decompress_ptr info, JBLOCKROW *blocks) {
    (void)blocks;
    ++*(int *)info->client_data;
    return TRUE;
}

static boolean give_mcu(j_decompress_ptr info, JBLOCKROW *blocks) {
    next_mcu(info->client_data, blocks);
    return TRUE;
}

int library_accepts_blocks(void) {
    /* A grey image of two by three blocks, with one code in each table and no coded data. */
    static const uint8_t file[] = {
        0xFF, 0xD8, 0xFF, 0xDB, 0, 67, [71] =
        0xFF, 0xC4, 0, 38, 0x00, 1, [93] = 0x10, 1, [111] =
        0xFF, 0xC0, 0, 11, 8, 0, 16, 0, 24, 1, 1, 0x11, 0,
        0xFF, 0xDA, 0, 8, 1, 1, 0, 0, 63, 0};
    static int calls;
    uint8_t pixels[16 * 24];
    Request request = {0, 0, 16, 24, .channels = 1, .reduce = 1, .pixels = pixels};
    Jpeg jpeg;
    Library library;
    calls = 0;
    if (!read_header(file, sizeof file, &jpeg)) return 0;
    if (setjmp(library.on_error)) {
        library_failure(&library, &request);
        return 0;
    }
    start_library(&library, &jpeg, jpeg.size, jpeg.height, jpeg.width, &request);
    library.info.client_data = &calls;
    ((EntropyDecoder *)library.info.entropy)->decode_mcu = count_call;
    read_region(&library, 0, 0, &request);
    jpeg_destroy_decompress(&library.info);
    return calls == 6 && !library.lacks_blocks;
}

static int divide_up(int a, int b) { return (a + b - 1) / b; }

/* Returns the scan's checkpoints, from the index or else from a pass over the whole scan, which
 * also shows that every block is there. NULL if one is not. */
static const uint8_t *open_scan(const Jpeg *jpeg, j_decompress_ptr info, Index index, Scan *scan) {
    *scan = (Scan){build_tables(info), .rows = divide_up(jpeg->height, jpeg->mcu_height),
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
    Scan scan;
    Rows rows;
    const uint8_t *checkpoints = open_scan(jpeg, &library->info, index, &scan);
    if (!checkpoints || !start_rows(&rows, &scan, checkpoints, down.mcus, across.mcus))
        return DECLINED;
    library->info.client_data = &rows;
    ((EntropyDecoder *)library->info.entropy)->decode_mcu = give_mcu;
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
