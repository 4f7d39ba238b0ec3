#include "pyramid_row.h"

#if HAVE_AVX2
AVX2 int halve_row_avx2(const Halving *row) {
    halve_row(row);
    return 1;
}
#endif
