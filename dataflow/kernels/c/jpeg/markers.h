/* Walks a JPEG's markers: what the header says, and whether the file reaches its end. */
#ifndef DATAFLOW_MARKERS_H
#define DATAFLOW_MARKERS_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const uint8_t *data;
    size_t size;
    int height, width, components;
    int orientation;           /* as EXIF or XMP gives it; 0 without either */
    int mcu_height, mcu_width; /* in pixels; more than 8 where chroma is subsampled */
    int arithmetic, progressive;
    int baseline;       /* one Huffman-coded scan holds the whole picture */
    size_t size_offset; /* where the frame header keeps the height and the width */
    size_t scan_offset; /* where the first scan's coded data begins */
} Jpeg;

typedef struct {
    int ended;     /* the first image's end marker was reached */
    int all_scans; /* the scans that began would give every coefficient in full */
    int scans;
    size_t usable; /* the bytes before a segment that the file's end cuts short */
} Walk;

/* Reads up to the first scan. Returns 0 for anything but an 8-bit DCT JPEG. */
int read_header(const uint8_t *data, size_t size, Jpeg *jpeg);

Walk walk_markers(const Jpeg *jpeg);

/* The number of scans, if ordinary segments follow each other without a gap up to the end marker.
 * Otherwise 0. */
int count_ordinary_scans(const Jpeg *jpeg);

#endif
