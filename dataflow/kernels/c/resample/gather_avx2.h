/* Fetches the pixels of eight points. It uses plain loads, because the gather instructions are
 * slow on many processors. */
#ifndef DATAFLOW_RESAMPLE_GATHER_AVX2_H
#define DATAFLOW_RESAMPLE_GATHER_AVX2_H

#include "points.h"
#include "vectors_avx2.h"

#if HAVE_AVX2

typedef int32_t Ints __attribute__((vector_size(32)));

typedef struct {
    const uint8_t *data;
    int32_t height, width, stride;
    int32_t size; /* the bytes from `data` to the image's end */
} Source;

static inline Source source_of(const Image *image) {
    return (Source){image->data, (int32_t)image->height, (int32_t)image->width,
                    (int32_t)image->row_stride, (int32_t)(end_of(image) - image->data)};
}

static inline int has_short_offsets(const Image *image) {
    ptrdiff_t row = larger(image->row_stride, -image->row_stride);
    return image->height * row + image->width * image->pixel_stride <= INT32_MAX / 2;
}

SPECIALISED void fetch_pixels(const uint8_t *data, const int32_t *at, int start, int stop,
                              uint8_t *to, int size) {
    /* Three bytes move fastest as four, of which the next pixel overwrites the last. */
#pragma GCC unroll 8
    for (ptrdiff_t i = start; i < stop - 1; i++)
        memcpy(to + i * size, data + at[i], (size_t)(size == 3 ? 4 : size));
    memcpy(to + (stop - 1) * size, data + at[stop - 1], (size_t)size);
}

/* The last block of a run overlaps the one before it. */
static inline int block_start(int next, int stop) { return next < stop - 8 ? next : stop - 8; }

AVX2 SPECIALISED __m256 real_fractions(const int32_t *fractions) {
    return _mm256_cvtepi32_ps(load_vector(fractions)) * (1.0f / (1 << FRACTION_BITS));
}

AVX2 SPECIALISED Ints splat(int32_t value) { return (Ints)_mm256_set1_epi32(value); }
AVX2 SPECIALISED Ints ints_at(const int32_t *values) { return (Ints)load_vector(values); }
AVX2 SPECIALISED int lanes_set(Ints mask) { return _mm256_movemask_ps((__m256)mask); }

AVX2 SPECIALISED Ints within(Ints values, int32_t low, int32_t high) {
    __m256i raised = _mm256_max_epi32((__m256i)values, _mm256_set1_epi32(low));
    return (Ints)_mm256_min_epi32(raised, _mm256_set1_epi32(high));
}

/* The points at which `rows` rows of `bytes` bytes would run past the image's end. */
AVX2 SPECIALISED Ints overruns(const Source *src, Ints offsets, int rows, int bytes) {
    return offsets > src->size - bytes - (src->stride > 0 ? (rows - 1) * src->stride : 0);
}

/* Reading offsets back from memory is faster than extracting each from a vector. */
AVX2 SPECIALISED void spill(int32_t at[8], Ints offsets) {
    store_vector(at, (__m256i)offsets);
    __asm__("" : "+m"(*(int32_t (*)[8])at));
}

AVX2 SPECIALISED __m256i four_bytes(const uint8_t *from) {
    int32_t value;
    memcpy(&value, from, sizeof value);
    return _mm256_set1_epi32(value);
}

AVX2 SPECIALISED __m256i eight_bytes(const uint8_t *from) {
    int64_t value;
    memcpy(&value, from, sizeof value);
    return _mm256_set1_epi64x(value);
}

AVX2 SPECIALISED __m256i gather_fours(const uint8_t *base, const int32_t at[8]) {
#define TWO(i) _mm256_blend_epi32(four_bytes(base + at[i]), four_bytes(base + at[i + 1]), 0xAA)
    return _mm256_blend_epi32(_mm256_blend_epi32(TWO(0), TWO(2), 0xCC),
                              _mm256_blend_epi32(TWO(4), TWO(6), 0xCC), 0xF0);
}

/* Points 0 and 1 in the low lane, and points 4 and 5 in the high one. */
AVX2 SPECIALISED __m256i gather_eights(const uint8_t *base, const int32_t *at) {
    return _mm256_blend_epi32(
        _mm256_blend_epi32(eight_bytes(base + at[0]), eight_bytes(base + at[1]), 0xCC),
        _mm256_blend_epi32(eight_bytes(base + at[4]), eight_bytes(base + at[5]), 0xCC), 0xF0);
}

#endif
#endif
