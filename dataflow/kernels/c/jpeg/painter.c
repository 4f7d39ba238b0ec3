#include "painter.h"

#include "convert.h"
#include "scratch.h"
#include "transform.h"
#include "upsample.h"

enum {
    MARGIN = 64,       /* before a row of samples */
    BAND_SLACK = 1024, /* after a band, so that a sink's vectors can read its last line in place */
};

/* At a reduced scale, libjpeg reduces chroma less, so far as that spares enlarging it again. */
static int block_size(const Frame *frame, const Component *component, int least) {
    int size = least;
    while (size < 8 && frame->across * least % (component->across * size * 2) == 0 &&
           frame->down * least % (component->down * size * 2) == 0)
        size *= 2;
    return size;
}

static void find_needed_blocks(Axis *axis, int first, int count, int size) {
    int start = greater(first - axis->smooth, 0) / axis->factor;
    int last = lesser((first + count - 1 + axis->smooth) / axis->factor, axis->length - 1);
    axis->blocks = (Span){start / size, last / size + 1};
}

static void lay_out(Plane *plane, const Frame *frame, const Component *component,
                    const Request *request) {
    int least = 8 / request->reduce, size = block_size(frame, component, least);
    Axis *across = &plane->across, *down = &plane->down;
    across->factor = frame->across * least / (component->across * size);
    down->factor = frame->down * least / (component->down * size);
    across->length = divide_up(frame->jpeg->width * component->across * size, 8 * frame->across);
    down->length = divide_up(frame->jpeg->height * component->down * size, 8 * frame->down);
    /* libjpeg interpolates only where it doubles, and not at an eighth or in a tiny picture. */
    int smooth = least > 1 && across->factor <= 2 && down->factor <= 2 &&
                 (across->factor == 1 || across->length > 2);
    across->smooth = smooth && across->factor == 2, down->smooth = smooth && down->factor == 2;
    find_needed_blocks(across, request->left, request->width, size);
    find_needed_blocks(down, request->top, request->height, size);
    plane->size = size, plane->rows = component->down * size;
    size_t samples = (across->blocks.end - across->blocks.start) * size;
    plane->stride = (MARGIN + samples + ROW_SLACK) & ~(size_t)63;
}

static void include(Span *mcus, Span blocks, int in_mcu) {
    mcus->start = lesser(mcus->start, blocks.start / in_mcu);
    mcus->end = greater(mcus->end, divide_up(blocks.end, in_mcu));
}

static size_t aligned_width(const Request *request) { return (request->width + 31) & ~(size_t)31; }

int start_painter(Painter *painter, const Frame *frame, const Request *request) {
    *painter = (Painter){frame, request, {frame->rows, 0}, {frame->columns, 0},
                         .next_line = request->top};
    size_t line = (request->width + 2 * ROW_SLACK) & ~(size_t)63, total = 0;
    for (int c = 0; c < frame->jpeg->components; c++) {
        Plane *plane = &painter->planes[c];
        const Component *component = &frame->components[c];
        lay_out(plane, frame, component, request);
        include(&painter->rows, plane->down.blocks, component->down);
        include(&painter->columns, plane->across.blocks, component->across);
        painter->lag |= plane->down.smooth;
        total += 2 * plane->rows * plane->stride + line;
    }
    painter->next_row = painter->rows.start;
    size_t band = (frame->down * 8 + 1) * aligned_width(request) * request->channels + BAND_SLACK;
    uint8_t *memory = scratch(FOR_PIXELS, total + (request->pixels ? 0 : band));
    if (memory && !request->pixels)
        painter->band = memory + total, painter->band_end = painter->band + band;
    for (int c = 0; memory && c < frame->jpeg->components; c++) {
        Plane *plane = &painter->planes[c];
        plane->enlarged = memory, plane->samples = memory + line + MARGIN;
        memory += 2 * plane->rows * plane->stride + line;
    }
    return memory != NULL;
}

static uint8_t *row_of(const Plane *plane, int row) {
    return plane->samples + (unsigned)row % (2 * plane->rows) * plane->stride;
}

/* Interpolation takes the picture's first and last samples for their own neighbours. */
static void repeat_edges(const Plane *plane, uint8_t *rows) {
    const Axis *axis = &plane->across;
    int end = axis->length - axis->blocks.start * plane->size;
    int at_end = axis->blocks.end * plane->size >= axis->length;
    for (int y = 0; y < plane->size; y++, rows += plane->stride) {
        rows[-1] = rows[0];
        if (at_end) rows[end] = rows[end - 1];
    }
}

static void transform_component(const Painter *painter, int number, const Coefficient *blocks) {
    const Frame *frame = painter->frame;
    const Component *component = &frame->components[number];
    const Plane *plane = &painter->planes[number];
    Span needed = plane->across.blocks;
    BlockRun run = {.apart = frame->blocks * BLOCK, .steps = frame->steps[component->table],
                    .stride = plane->stride, .advance = component->across * plane->size,
                    .size = plane->size};
    for (int y = 0; y < component->down; y++) {
        int row = painter->next_row * component->down + y;
        if (row < plane->down.blocks.start || row >= plane->down.blocks.end) continue;
        uint8_t *samples = row_of(plane, row * plane->size);
        for (int x = needed.start; x < lesser(needed.start + component->across, needed.end); x++) {
            int place = component->first + y * component->across + x % component->across;
            run.blocks = blocks + (x / component->across - painter->columns.start) * run.apart +
                         place * BLOCK;
            run.samples = samples + (x - needed.start) * plane->size;
            run.count = divide_up(needed.end - x, component->across);
            transform_blocks(&run);
        }
        if (plane->across.smooth) repeat_edges(plane, samples);
    }
}

/* The component's value for each pixel of the region in the picture's row `y`. */
static const uint8_t *line_of(const Plane *plane, const Request *request, int y) {
    const Axis *across = &plane->across, *down = &plane->down;
    int origin = across->blocks.start * plane->size;
    if (across->factor == 1 && down->factor == 1) return row_of(plane, y) + request->left - origin;
    int row = y / down->factor, first = request->left / across->factor;
    int count = (request->left + request->width - 1) / across->factor + 1 - first;
    const uint8_t *near = row_of(plane, row) + first - origin, *far = NULL;
    if (down->smooth) {
        int other = y & 1 ? lesser(row + 1, down->length - 1) : greater(row - 1, 0);
        far = row_of(plane, other) + first - origin;
    }
    if (across->smooth)
        smooth_across(near, far, count, plane->enlarged);
    else if (down->smooth)
        smooth_down(near, far, y & 1, count, plane->enlarged);
    else if (across->factor > 1)
        repeat_across(near, across->factor, count, plane->enlarged);
    else
        return near;
    return plane->enlarged + request->left - first * across->factor;
}

void paint_row(Painter *painter, const Coefficient *blocks) {
    const Frame *frame = painter->frame;
    const Request *request = painter->request;
    int components = frame->jpeg->components, end = request->top + request->height;
    for (int c = 0; c < components; c++) transform_component(painter, c, blocks);
    if (++painter->next_row < painter->rows.end)
        end = lesser(end, painter->next_row * frame->down * 8 / request->reduce - painter->lag);
    size_t apart = painter->band && request->sink.wants_planes ? aligned_width(request) : 0;
    size_t row_size = (apart ? apart : (size_t)request->width) * request->channels + request->gap;
    int first = painter->band ? painter->next_line : request->top;
    uint8_t *pixels = painter->band ? painter->band : request->pixels;
    for (; painter->next_line < end; painter->next_line++) {
        const uint8_t *lines[MOST_COMPONENTS];
        for (int c = 0; c < request->channels; c++)
            lines[c] = c < components ? line_of(&painter->planes[c], request, painter->next_line)
                                      : lines[0];
        uint8_t *out = pixels + (painter->next_line - first) * row_size;
        convert_row(lines, frame->is_ycc, request->channels, request->width, apart, out);
    }
    if (!painter->band || end <= first) return;
    Image band = {pixels, end - first, request->width, request->channels,
                  (ptrdiff_t)row_size, request->channels, 1, 1};
    if (apart) band.pixel_stride = 1, band.channel_stride = (ptrdiff_t)apart;
    request->sink.take(request->sink.context, &band, painter->band_end);
}
