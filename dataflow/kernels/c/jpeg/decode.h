/* Decodes a region of a JPEG by the fastest way that the file allows. */
#ifndef DATAFLOW_DECODE_H
#define DATAFLOW_DECODE_H

#include "index.h"
#include "library.h"

/* Whether the libjpeg in this process takes its coefficients from us. Call it once. */
int library_accepts_blocks(void);

/* `seek` is what library_accepts_blocks said. The region must lie within the image. */
Outcome decode_jpeg(const Jpeg *jpeg, Request *request, int seek, Index index);

#endif
