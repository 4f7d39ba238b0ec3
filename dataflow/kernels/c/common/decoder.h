/* How one kernel calls another's decoder, which hands over its rows while they are in the cache. */
#ifndef DATAFLOW_DECODER_H
#define DATAFLOW_DECODER_H

#include "image.h"

/* The name of the capsule that holds a Decoder. */
#define DECODER_CAPSULE "dataflow.kernels.decoder"

/* Takes a region's rows from the top down, a band at a time. Memory may be read up to `end`. */
typedef struct {
    void (*take)(void *context, const Image *band, const uint8_t *end);
    void *context;
    int wants_planes; /* each channel of a row on its own, in place of packed pixels */
} RowSink;

/* A region of a file's image at 1/reduce scale. */
typedef struct {
    const uint8_t *data;
    size_t size;
    int top, left, height, width, channels, reduce;
} FileRegion;

typedef struct {
    /* Returns whether the sink got every row. `index` is a seek index's memory, or NULL. */
    int (*decode)(const FileRegion *region, void *index, size_t index_size, RowSink sink);
} Decoder;

#endif
