/* Loads and stores for the AVX2 files. Only they include this, because it is slow to compile. */
#ifndef DATAFLOW_RESAMPLE_VECTORS_AVX2_H
#define DATAFLOW_RESAMPLE_VECTORS_AVX2_H

#include "pixels.h"
#include "rgb_avx2.h"

#if HAVE_AVX2
#include <immintrin.h>

AVX2 SPECIALISED __m256i load_vector(const void *from) { return _mm256_loadu_si256(from); }
AVX2 SPECIALISED void store_vector(void *to, __m256i value) { _mm256_storeu_si256(to, value); }

AVX2 SPECIALISED __m256i load_lanes(const void *low, const void *high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128(low)),
                                   _mm_loadu_si128(high), 1);
}
#endif

#endif
