#include "transform.h"

#if HAVE_AVX2
#include <immintrin.h>
#include <string.h>

INLINE int32_t pair_of(const int16_t *weights) {
    return (uint16_t)weights[0] | (uint32_t)weights[1] << 16;
}

MODERN INLINE __m256i weigh(__m256i pairs, const int16_t *weights) {
    return _mm256_madd_epi16(pairs, _mm256_set1_epi32(pair_of(weights)));
}

/* Eight one-dimensional transforms. `in` holds frequencies (0, 4), (2, 6), (1, 3) and (5, 7). */
MODERN INLINE void pass(const __m256i *in, __m256i *out, int size, int shift, int offset) {
    __m256i rounding = _mm256_set1_epi32(rounding_of(shift, offset));
    UNROLLED for (int i = 0; i < size / 2; i++) {
        /* The even part is itself symmetric, so two samples share its products. */
        int mirrored = size > 2 && i >= size / 4;
        const int16_t *shared = weights_of(size, mirrored ? size / 2 - 1 - i : i);
        const int16_t *own = weights_of(size, i);
        __m256i low = _mm256_sub_epi32(rounding, weigh(in[0], shared));
        __m256i high = weigh(in[1], shared + 2);
        __m256i even = mirrored ? _mm256_add_epi32(low, high) : _mm256_sub_epi32(low, high);
        __m256i odd = _mm256_add_epi32(weigh(in[2], own + 4), weigh(in[3], own + 6));
        out[i] = _mm256_srai_epi32(_mm256_add_epi32(even, odd), shift);
        out[size - 1 - i] = _mm256_srai_epi32(_mm256_sub_epi32(even, odd), shift);
    }
}

/* From four rows, to their column pairs 0 and 2 in one vector, and 1 and 3 in another. */
MODERN INLINE void pair_columns(const __m256i *rows, __m256i *pairs) {
    __m256 a = _mm256_castsi256_ps(_mm256_packs_epi32(rows[0], rows[1]));
    __m256 b = _mm256_castsi256_ps(_mm256_packs_epi32(rows[2], rows[3]));
    pairs[0] = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88));
    pairs[1] = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xDD));
}

MODERN INLINE __m128i by_rows(void) {
    return _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
}

MODERN INLINE void store_two(__m128i samples, uint8_t *first, size_t stride) {
    _mm_storel_pi((__m64 *)first, _mm_castsi128_ps(samples));
    _mm_storeh_pi((__m64 *)(first + stride), _mm_castsi128_ps(samples));
}

/* From the rows that the first pass gave, to the input of the second. */
MODERN INLINE void turn(const __m256i *wide, __m256i *pairs) {
    __m256i packed[4];
    pair_columns(wide, packed);
    pair_columns(wide + 4, packed + 2);
    UNROLLED for (int i = 0; i < 2; i++) {
        pairs[i] = _mm256_inserti128_si256(packed[i], _mm256_castsi256_si128(packed[i + 2]), 1);
        pairs[i + 2] = _mm256_permute2x128_si256(packed[i], packed[i + 2], 0x31);
    }
}

MODERN INLINE void finish_whole(const __m256i *pairs, uint8_t *samples, size_t stride) {
    __m256i wide[8], packed[2];
    pass(pairs, wide, 8, first_shift(8) + 7, 128);
    /* From a column in each vector, to rows of bytes. */
    UNROLLED for (int i = 0; i < 2; i++) {
        __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(wide[4 * i], wide[4 * i + 1]),
                                            _mm256_packs_epi32(wide[4 * i + 2], wide[4 * i + 3]));
        packed[i] = _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(by_rows()));
    }
    UNROLLED for (int i = 0; i < 4; i += 2) {
        __m256i both = i ? _mm256_unpackhi_epi32(packed[0], packed[1])
                         : _mm256_unpacklo_epi32(packed[0], packed[1]);
        store_two(_mm256_castsi256_si128(both), samples + i * stride, stride);
        store_two(_mm256_extracti128_si256(both, 1), samples + (i + 4) * stride, stride);
    }
}

/* Four rows fill half a vector, so the even and the odd part are computed side by side. */
MODERN INLINE void finish_reduced(__m256i *wide, uint8_t *samples, size_t stride, int size) {
    if (size == 2) wide[2] = wide[0], wide[3] = wide[1];
    __m256i pairs[2];
    pair_columns(wide, pairs);
    int shift = first_shift(size) + 7;
    __m128i columns[4];
    UNROLLED for (int i = 0; i < size / 2; i++) {
        __m256i sums = _mm256_setzero_si256();
        UNROLLED for (int k = 0; k < 2; k++) {
            const int16_t *weights = weights_of(size, i) + 2 * k;
            __m256i both = _mm256_setr_m128i(_mm_set1_epi32(pair_of(weights)),
                                             _mm_set1_epi32(pair_of(weights + 4)));
            sums = _mm256_add_epi32(sums, _mm256_madd_epi16(pairs[k], both));
        }
        __m128i rounding = _mm_set1_epi32(rounding_of(shift, 128));
        __m128i even = _mm_sub_epi32(rounding, _mm256_castsi256_si128(sums));
        __m128i odd = _mm256_extracti128_si256(sums, 1);
        columns[i] = _mm_srai_epi32(_mm_add_epi32(even, odd), shift);
        columns[size - 1 - i] = _mm_srai_epi32(_mm_sub_epi32(even, odd), shift);
    }
    __m128i bytes = _mm_packus_epi16(_mm_packs_epi32(columns[0], columns[1]),
                                     _mm_packs_epi32(columns[size - 2], columns[size - 1]));
    uint8_t rows[16];
    _mm_storeu_si128((__m128i *)rows, _mm_shuffle_epi8(bytes, by_rows()));
    UNROLLED for (int y = 0; y < size; y++) memcpy(samples + y * stride, rows + 4 * y, size);
}

MODERN INLINE void first_pass(const Coefficient *block, const int16_t *steps, __m256i *wide,
                              int size) {
    __m256i pairs[4];
    UNROLLED for (int i = 0; i < 4; i++)
        pairs[i] = _mm256_mullo_epi16(_mm256_load_si256((const __m256i *)block + i),
                                      _mm256_loadu_si256((const __m256i *)steps + i));
    pass(pairs, wide, size, first_shift(size), 0);
}

/* To a reduced size. */
MODERN INLINE void transform_block(const Coefficient *block, const int16_t *steps, uint8_t *samples,
                                   size_t stride, int size) {
    __m256i wide[8];
    first_pass(block, steps, wide, size);
    finish_reduced(wide, samples, stride, size);
}

/* Each pass goes over a group of blocks. The processor overlaps the work of several blocks only
 * if each one's chain of instructions is short. */
MODERN INLINE void transform_whole(BlockRun run) {
    enum { GROUP = 64 };
    for (int first = 0; first < run.count; first += GROUP) {
        __m256i wide[8], turned[GROUP][4];
        int count = lesser(GROUP, run.count - first);
        for (int i = 0; i < count; i++) {
            first_pass(run.blocks + (first + i) * run.apart, run.steps, wide, 8);
            turn(wide, turned[i]);
        }
        for (int i = 0; i < count; i++)
            finish_whole(turned[i], run.samples + (first + i) * run.advance, run.stride);
    }
}

MODERN void transform_blocks_avx2(const BlockRun *given) {
    BlockRun run = *given;
    switch (run.size) {
    case 8: transform_whole(run); break;
    case 4: TRANSFORM_RUN(run, 4); break;
    default: TRANSFORM_RUN(run, 2);
    }
}
#endif
