/* Finds the orientation in the body of an APP1 segment. */
#ifndef DATAFLOW_ORIENTATION_H
#define DATAFLOW_ORIENTATION_H

#include <stddef.h>
#include <stdint.h>

/* The tag's value; 0 if that is out of range, and -1 if there is no such tag. */
int exif_orientation(const uint8_t *body, size_t length);

/* The property's value, or 0. Pillow heeds it where EXIF says nothing, so we do too. */
int xmp_orientation(const uint8_t *body, size_t length);

#endif
