/* Decodes a region of a JPEG by the fastest way that the file allows. */
#ifndef DATAFLOW_DECODE_H
#define DATAFLOW_DECODE_H

#include "index.h"
#include "library.h"

/* `seek` is false unless hooks_work(). The region must lie within the image. */
Outcome decode_jpeg(const Jpeg *jpeg, Request *request, int seek, Index index);

/* The number of scans, or 0 for a file that is unusual or shows damage without being decoded.
 * The library decodes a sound file of one scan without an error, whatever its coded data holds. */
int count_sound_scans(const Jpeg *jpeg);

#endif
