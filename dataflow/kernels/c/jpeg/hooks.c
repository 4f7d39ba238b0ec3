#include "hooks.h"

/* These stand-ins touch nothing but a counter, so they are harmless in the wrong place. */
static int count_row(j_decompress_ptr info, JSAMPIMAGE planes) {
    (void)planes;
    ++*(int *)info->client_data;
    return JPEG_ROW_COMPLETED;
}

static void count_block(j_decompress_ptr info, jpeg_component_info *component, JCOEFPTR block,
                        JSAMPARRAY plane, JDIMENSION column) {
    (void)component, (void)block, (void)plane, (void)column;
    ++*(int *)info->client_data;
}

static int count_calls(int of_rows) {
    /* A grey image of two by three blocks, with one code in each table and no coded data. */
    static const uint8_t file[] = {
        0xFF, 0xD8, 0xFF, 0xDB, 0, 67,
        [71] = 0xFF, 0xC4, 0, 38, 0x00, 1, [93] = 0x10, 1,
        [111] = 0xFF, 0xC0, 0, 11, 8, 0, 16, 0, 24, 1, 1, 0x11, 0,
        0xFF, 0xDA, 0, 8, 1, 1, 0, 0, 63, 0};
    uint8_t pixels[16 * 24];
    Request request = {0, 0, 16, 24, .channels = 1, .reduce = 1, .pixels = pixels};
    Jpeg jpeg;
    Library library;
    if (!read_header(file, sizeof file, &jpeg)) return 0;
    if (setjmp(library.on_error)) {
        library_failure(&library, &request);
        return 0;
    }
    start_library(&library, &jpeg, jpeg.size, jpeg.height, jpeg.width, &request);
    int calls = 0;
    library.info.client_data = &calls;
    if (of_rows)
        ((CoefficientController *)library.info.coef)->decompress_data = count_row;
    else
        ((InverseDct *)library.info.idct)->transforms[0] = count_block;
    read_region(&library, 0, 0, &request);
    jpeg_destroy_decompress(&library.info);
    return calls;
}

int hooks_work(void) { return count_calls(1) == 2 && count_calls(0) == 6; }
