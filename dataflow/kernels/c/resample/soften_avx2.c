#include "soften.h"

#if HAVE_AVX2
AVX2 int soften_row_avx2(const Softening *row) {
    soften_row(row);
    return 1;
}
#endif
