/* Drives libjpeg: its input, its errors and the copying of its rows. */
#ifndef DATAFLOW_LIBRARY_H
#define DATAFLOW_LIBRARY_H

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include "markers.h"

typedef enum { DECODED, TRUNCATED, DAMAGED, OUT_OF_MEMORY, DECLINED } Outcome;

/* A region of the image at 1/reduce scale, and where its packed pixels go. */
typedef struct {
    int top, left, height, width;
    int channels; /* 3 for RGB, which grey can give too; else the file's own 1 or 4 */
    int reduce;
    int fill; /* missing blocks are no error */
    uint8_t *pixels;
    char message[JMSG_LENGTH_MAX]; /* why the file is DAMAGED */
} Request;

/* Pixels from `start` up to `end` along one axis. */
typedef struct {
    int start, end;
} Span;

typedef struct {
    struct jpeg_decompress_struct info;
    struct jpeg_error_mgr errors;
    struct jpeg_source_mgr source;
    jmp_buf on_error; /* set by the caller before start_library */
    int lacks_blocks;
    struct {
        const uint8_t *data;
        size_t size;
    } pieces[3];
    int next_piece;
    uint8_t stated_size[4];
} Library;

/* Starts on the first `size` bytes of the file, as if its header gave this height and width. */
void start_library(Library *library, const Jpeg *jpeg, size_t size, int height, int width,
                   const Request *request);

/* Reads rows up to the region's last. The library's output begins at (top, left) of the image. */
void read_region(Library *library, int top, int left, const Request *request);

/* After a jump to on_error: what went wrong. */
Outcome library_failure(Library *library, Request *request);

/* The whole MCUs on the near side, and the pixels on the far side, that make chroma upsampling
 * give `count` pixels from `first` as it does in the whole image. `mcu` and `size` are in
 * full pixels. */
Span span_with_margin(int first, int count, int mcu, int size, int reduce);

/* Decodes with libjpeg alone. A `suspect` file is read to its end whatever the region. */
Outcome decode_with_library(const Jpeg *jpeg, Request *request, int suspect);

#endif
