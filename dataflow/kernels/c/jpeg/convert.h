/* Turns a row of each component into pixels, with libjpeg's 16-bit fixed-point colours. */
#ifndef DATAFLOW_CONVERT_H
#define DATAFLOW_CONVERT_H

#include "cpu.h"

/* Times 65536: what the chroma, less 128, adds to the luma. */
enum { RED_OF_CR = 91881, GREEN_OF_CB = -22554, GREEN_OF_CR = -46802, BLUE_OF_CB = 116130 };

/* Gives `channels` of 1, 3 or 4. Four are inverted inks, as the file holds them. They are packed,
 * or else each has a row of its own, and those lie `apart`. */
void convert_row(const uint8_t *const *rows, int is_ycc, int channels, int width, size_t apart,
                 uint8_t *out);

/* These convert rows of at least VECTOR_PIXELS to RGB. */
enum { VECTOR_PIXELS = 32 };
void convert_rgb_avx2(const uint8_t *const *rows, int is_ycc, int width, size_t apart, uint8_t *out);
void convert_rgb_neon(const uint8_t *const *rows, int is_ycc, int width, uint8_t *out);

#endif
