/* The two private structures of libjpeg through which it takes our samples.
 *
 * Few systems install the header that declares them, and the library loaded may be another than
 * the one built against. So this says how they begin, and `hooks_work` tries that out.
 */
#ifndef DATAFLOW_HOOKS_H
#define DATAFLOW_HOOKS_H

#include "transform.h"

/* What `info->coef` points to. */
typedef struct {
#ifndef DATAFLOW_TEST_OTHER_LAYOUT
    void (*start_input_pass)(j_decompress_ptr);
#endif
    int (*consume_data)(j_decompress_ptr);
    void (*start_output_pass)(j_decompress_ptr);
    int (*decompress_data)(j_decompress_ptr, JSAMPIMAGE);
} CoefficientController;

/* What `info->idct` points to. */
typedef struct {
    void (*start_pass)(j_decompress_ptr);
    LibraryTransform transforms[MAX_COMPONENTS];
} InverseDct;

/* Whether the library calls what we put in those places, and as often as it should. */
int hooks_work(void);

#endif
