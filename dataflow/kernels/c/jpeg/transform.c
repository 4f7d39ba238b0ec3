/* Our inverse DCT is the same integer function as libjpeg's "islow", in fewer
 * instructions: the Huffman decoder stores coefficients where the multiplications want them.
 * Only coefficients too large for any picture, in a damaged file, overflow differently.
 */
#include "transform.h"

#include "cpu.h"

/* Each 32 bits hold two frequencies of an axis, to be multiplied and added as a pair. */
static const uint8_t PAIRED[DCTSIZE] = {0, 4, 2, 5, 1, 6, 3, 7};

#if HAVE_AVX2
#include <immintrin.h>

MODERN INLINE __m256i weigh(__m256i pairs, int16_t first, int16_t second) {
    return _mm256_madd_epi16(pairs, _mm256_set1_epi32((uint16_t)first | (uint32_t)second << 16));
}

/* Eight one-dimensional transforms. `in` holds frequencies (0, 4), (2, 6), (1, 3) and (5, 7). */
MODERN INLINE void pass(const __m256i *in, __m256i *out, int shift, int offset) {
    /* The products of islow's 13-bit constants, gathered for each input. */
    static const int16_t weights[4][4] = {{11363, 9633, 6437, 2260},
                                          {9633, -2259, -11362, -6436},
                                          {6437, -11362, 2261, 9633},
                                          {2260, -6436, 9633, -11363}};
    __m256i rounding = _mm256_set1_epi32((2 * offset + 1) << (shift - 1));
    __m256i sum = _mm256_add_epi32(weigh(in[0], 8192, 8192), rounding);
    __m256i difference = _mm256_add_epi32(weigh(in[0], 8192, -8192), rounding);
    __m256i outer = weigh(in[1], 10703, 4433), inner = weigh(in[1], 4433, -10704);
    __m256i even[4] = {_mm256_add_epi32(sum, outer), _mm256_add_epi32(difference, inner),
                       _mm256_sub_epi32(difference, inner), _mm256_sub_epi32(sum, outer)};
    UNROLLED for (int i = 0; i < 4; i++) {
        __m256i odd = _mm256_add_epi32(weigh(in[2], weights[i][0], weights[i][1]),
                                       weigh(in[3], weights[i][2], weights[i][3]));
        out[i] = _mm256_srai_epi32(_mm256_add_epi32(even[i], odd), shift);
        out[7 - i] = _mm256_srai_epi32(_mm256_sub_epi32(even[i], odd), shift);
    }
}

MODERN INLINE void store_two(__m128i samples, JSAMPLE *first, JSAMPLE *second) {
    _mm_storel_pi((__m64 *)first, _mm_castsi128_ps(samples));
    _mm_storeh_pi((__m64 *)second, _mm_castsi128_ps(samples));
}

MODERN INLINE void transform_block(const JCOEF *block, const int16_t *steps, JSAMPROW *rows,
                                   size_t column) {
    __m256i pairs[4], wide[8], packed[4];
    UNROLLED for (int i = 0; i < 4; i++)
        pairs[i] = _mm256_mullo_epi16(_mm256_load_si256((const __m256i *)block + i),
                                      _mm256_loadu_si256((const __m256i *)steps + i));
    pass(pairs, wide, 11, 0);
    /* From a row in each vector, to a pair of columns in each. */
    UNROLLED for (int i = 0; i < 4; i += 2) {
        __m256 a = _mm256_castsi256_ps(_mm256_packs_epi32(wide[2 * i], wide[2 * i + 1]));
        __m256 b = _mm256_castsi256_ps(_mm256_packs_epi32(wide[2 * i + 2], wide[2 * i + 3]));
        packed[i] = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88));
        packed[i + 1] = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xDD));
    }
    UNROLLED for (int i = 0; i < 2; i++) {
        pairs[i] = _mm256_inserti128_si256(packed[i], _mm256_castsi256_si128(packed[i + 2]), 1);
        pairs[i + 2] = _mm256_permute2x128_si256(packed[i], packed[i + 2], 0x31);
    }
    pass(pairs, wide, 18, CENTERJSAMPLE);
    /* From a column in each vector, to rows of bytes. */
    __m256i by_rows = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
    UNROLLED for (int i = 0; i < 2; i++) {
        __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(wide[4 * i], wide[4 * i + 1]),
                                            _mm256_packs_epi32(wide[4 * i + 2], wide[4 * i + 3]));
        packed[i] = _mm256_shuffle_epi8(bytes, by_rows);
    }
    UNROLLED for (int i = 0; i < 4; i += 2) {
        __m256i both = i ? _mm256_unpackhi_epi32(packed[0], packed[1])
                         : _mm256_unpacklo_epi32(packed[0], packed[1]);
        store_two(_mm256_castsi256_si128(both), rows[i] + column, rows[i + 1] + column);
        store_two(_mm256_extracti128_si256(both, 1), rows[i + 4] + column, rows[i + 5] + column);
    }
}

/* Transforms the blocks `stride` coefficients apart into columns from `first` up to `end`. */
MODERN static void transform_blocks(const JCOEF *block, size_t stride, const int16_t *steps,
                                    JSAMPARRAY plane, size_t first, size_t step, size_t end) {
    JSAMPROW rows[DCTSIZE];
    UNROLLED for (int i = 0; i < DCTSIZE; i++) rows[i] = plane[i];
    for (size_t column = first; column < end; column += step, block += stride)
        transform_block(block, steps, rows, column);
}
#endif

void choose_transform(Transform *transform, j_decompress_ptr info,
                      const LibraryTransform *library) {
    int ours = vectors_in_use && info->scale_denom == 1;
    transform->library = ours ? NULL : library;
    for (int diagonal = 0, count = 0; diagonal < 15; diagonal++)
        for (int i = 0; i <= diagonal; i++) {
            int row = diagonal & 1 ? i : diagonal - i, column = diagonal - row;
            if (row >= DCTSIZE || column >= DCTSIZE) continue;
            int natural = DCTSIZE * row + column;
            int paired = PAIRED[row] / 2 * 16 + PAIRED[column] * 2 + PAIRED[row] % 2;
            transform->places[count++] = ours ? paired : natural;
            for (int c = 0; c < info->comps_in_scan; c++)
                transform->steps[c][paired] =
                    info->cur_comp_info[c]->quant_table->quantval[natural];
        }
}

void transform_row(const Transform *transform, j_decompress_ptr info, JCOEF *blocks,
                   JSAMPIMAGE planes, int row) {
    size_t stride = info->blocks_in_MCU * DCTSIZE2;
    for (int c = 0; c < info->comps_in_scan; c++) {
        jpeg_component_info *component = info->cur_comp_info[c];
        int number = component->component_index;
        size_t step = component->MCU_sample_width, size = step / component->MCU_width;
        size_t end = component->width_in_blocks * size;
        for (int i = 0; i < component->MCU_blocks; i++, blocks += DCTSIZE2) {
            JSAMPARRAY plane = planes[number] + (row + i / component->MCU_width) * size;
            size_t first = i % component->MCU_width * size;
#if HAVE_AVX2
            if (!transform->library) {
                transform_blocks(blocks, stride, transform->steps[c], plane, first, step, end);
                continue;
            }
#endif
            JCOEF *block = blocks;
            for (size_t column = first; column < end; column += step, block += stride)
                transform->library[number](info, component, block, plane, column);
        }
    }
}
