#include "library.h"

#include <jerror.h>
#include <string.h>

#include "scratch.h"

/* Each scan is a pass over the whole image, so a small file of very many would stall a worker. */
enum { MOST_SCANS = 500 };

static void on_error(j_common_ptr info) { longjmp(((Library *)info)->on_error, 1); }

static void on_message(j_common_ptr info, int level) {
    int code = info->err->msg_code;
    if (level < 0 && (code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC))
        ((Library *)info)->lacks_blocks = 1;
}

static void do_nothing(j_decompress_ptr info) { (void)info; }

static boolean next_piece(j_decompress_ptr info) {
    static const uint8_t end_marker[] = {0xFF, JPEG_EOI};
    Library *library = (Library *)info;
    int piece = library->next_piece;
    info->src->next_input_byte = piece < 3 ? library->pieces[piece].data : end_marker;
    info->src->bytes_in_buffer = piece < 3 ? library->pieces[piece].size : sizeof end_marker;
    library->next_piece += piece < 3;
    return TRUE;
}

static void skip_bytes(j_decompress_ptr info, long count) {
    struct jpeg_source_mgr *source = info->src;
    if (count <= 0) return;
    while ((size_t)count > source->bytes_in_buffer) {
        count -= source->bytes_in_buffer;
        next_piece(info);
    }
    source->next_input_byte += count;
    source->bytes_in_buffer -= count;
}

void start_library(Library *library, const Jpeg *jpeg, size_t size, int height, int width,
                   const Request *request) {
    j_decompress_ptr info = &library->info;
    info->err = jpeg_std_error(&library->errors);
    library->errors.error_exit = on_error;
    library->errors.emit_message = on_message;
    jpeg_create_decompress(info);

    memcpy(library->stated_size, (uint8_t[]){height >> 8, height, width >> 8, width}, 4);
    library->pieces[0].data = jpeg->data;
    library->pieces[0].size = jpeg->size_offset;
    library->pieces[1].data = library->stated_size;
    library->pieces[1].size = 4;
    library->pieces[2].data = jpeg->data + jpeg->size_offset + 4;
    library->pieces[2].size = size - jpeg->size_offset - 4;
    library->next_piece = library->lacks_blocks = 0;
    library->source = (struct jpeg_source_mgr){
        NULL, 0, do_nothing, next_piece, skip_bytes, jpeg_resync_to_restart, do_nothing};
    info->src = &library->source;

    jpeg_read_header(info, TRUE);
    /* Buffers are sized by our reading of the header, so the library's must agree. */
    if ((int)info->image_height != height || (int)info->image_width != width)
        ERREXIT(info, JERR_SOF_DUPLICATE);
    if (request->channels == 3) info->out_color_space = JCS_RGB;
    info->scale_num = 1;
    info->scale_denom = request->reduce;
    jpeg_start_decompress(info);
    if (info->output_components != request->channels) ERREXIT(info, JERR_CONVERSION_NOTIMPL);
}

void read_region(Library *library, int top, int left, const Request *request) {
    enum { ROWS = 8 };
    j_decompress_ptr info = &library->info;
    size_t row_size = (size_t)request->width * request->channels;
    size_t stride = ((size_t)info->output_width * request->channels + 127) & ~(size_t)63;
    uint8_t *memory = scratch(FOR_PIXELS, ROWS * stride);
    if (!memory) ERREXIT1(info, JERR_OUT_OF_MEMORY, 0);
    JSAMPROW rows[ROWS];
    /* The library writes aligned rows past the cache, and we need them at once. */
    for (int i = 0; i < ROWS; i++) rows[i] = memory + i * stride + 8;

    int first = request->top - top, end = first + request->height;
    for (int row = info->output_scanline; row < end;) {
        int count = jpeg_read_scanlines(info, rows, end - row < ROWS ? end - row : ROWS);
        if (count == 0) ERREXIT(info, JERR_INPUT_EOF);
        for (int i = 0; i < count; i++, row++)
            if (row >= first)
                memcpy(request->pixels + (row - first) * row_size,
                       rows[i] + (request->left - left) * request->channels, row_size);
    }
}

Outcome library_failure(Library *library, Request *request) {
    library->errors.format_message((j_common_ptr)library, request->message);
    jpeg_destroy_decompress(&library->info);
    return library->errors.msg_code == JERR_OUT_OF_MEMORY ? OUT_OF_MEMORY : DAMAGED;
}

Span span_with_margin(int first, int count, int mcu, int size, int reduce) {
    int step = mcu / reduce, limit = (size + reduce - 1) / reduce;
    int margin = mcu > 8 ? 2 : 0;
    int least = mcu > 8 ? 8 : 1; /* The library upsamples a narrower image by another method. */
    Span span = {first < margin ? 0 : (first - margin) / step * step, first + count + margin};
    if (span.end < span.start + least) span.end = span.start + least;
    if (span.end > limit) span.end = limit;
    while (span.start > 0 && span.end - span.start < least) span.start -= step;
    return span;
}

static int crops_exactly(j_decompress_ptr info) {
    /* The library can misjudge a crop's chroma where it both scales and upsamples that. */
    if (info->scale_denom > 1 && (info->max_h_samp_factor > 2 || info->max_v_samp_factor > 2))
        return 0;
    /* It smooths the blocks of an unfinished progression, and then a crop's edges differ. */
    for (int c = 0; info->progressive_mode && c < info->num_components; c++)
        for (int i = 0; i < DCTSIZE2; i++)
            if (info->coef_bits[c][i]) return 0;
    return 1;
}

static void read_cropped(Library *library, const Jpeg *jpeg, const Request *request) {
    j_decompress_ptr info = &library->info;
    int reduce = request->reduce;
    Span rows =
        span_with_margin(request->top, request->height, jpeg->mcu_height, jpeg->height, reduce);
    Span columns =
        span_with_margin(request->left, request->width, jpeg->mcu_width, jpeg->width, reduce);
    JDIMENSION left = columns.start, width = columns.end - columns.start;
    jpeg_crop_scanline(info, &left, &width);
    if (rows.start > 0) jpeg_skip_scanlines(info, rows.start);
    read_region(library, 0, left, request);
}

static void read_to_end(Library *library, const Request *request) {
    j_decompress_ptr info = &library->info;
    read_region(library, 0, 0, request);
    JSAMPROW row = scratch(FOR_PIXELS, 1);
    while (info->output_scanline < info->output_height && jpeg_read_scanlines(info, &row, 1)) {
    }
}

Outcome decode_with_library(const Jpeg *jpeg, Request *request, int suspect) {
    Walk walk = walk_markers(jpeg);
    if (walk.scans > MOST_SCANS) {
        snprintf(request->message, sizeof request->message, "it has over %d scans", MOST_SCANS);
        return DAMAGED;
    }
    /* An arithmetic decoder cannot tell when its data runs out. */
    if (!walk.ended && !request->fill && (!walk.all_scans || jpeg->arithmetic)) return TRUNCATED;

    Library library;
    if (setjmp(library.on_error)) return library_failure(&library, request);
    start_library(&library, jpeg, walk.usable, jpeg->height, jpeg->width, request);
    if (walk.ended && !suspect && crops_exactly(&library.info))
        read_cropped(&library, jpeg, request);
    else
        read_to_end(&library, request);
    jpeg_destroy_decompress(&library.info);
    return library.lacks_blocks && !request->fill ? TRUNCATED : DECODED;
}
