/* Turns rows of coefficients into the planes of samples that libjpeg upsamples and converts. */
#ifndef DATAFLOW_TRANSFORM_H
#define DATAFLOW_TRANSFORM_H

#include "library.h"

/* libjpeg's inverse DCT of one block, at whatever scale it is decoding. */
typedef void (*LibraryTransform)(j_decompress_ptr, jpeg_component_info *, JCOEFPTR, JSAMPARRAY,
                                 JDIMENSION);

typedef struct {
    const LibraryTransform *library; /* by component; NULL where we transform */
    uint8_t places[DCTSIZE2];        /* by zigzag order: where a coefficient lies in its block */
    int16_t steps[MAX_COMPS_IN_SCAN][DCTSIZE2]; /* of quantisation, in that layout */
} Transform;

void choose_transform(Transform *transform, j_decompress_ptr info, const LibraryTransform *library);

/* Writes a row of MCUs to `planes`, from their `row`th row of blocks on. */
void transform_row(const Transform *transform, j_decompress_ptr info, JCOEF *blocks,
                   JSAMPIMAGE planes, int row);

#endif
