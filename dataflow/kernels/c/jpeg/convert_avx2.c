#include "convert.h"
#include "rgb_avx2.h"

#if HAVE_AVX2

/* Half the factors of red and blue, times 32768. They round alike for all 256 values. */
enum { HALF_RED = 22970, HALF_BLUE = 29033 };

/* Green's factors are split into two bytes each. That rounds alike for all pairs of values. */
enum { LOW_BITS = 9, LOW_MASK = (1 << LOW_BITS) - 1 };

/* `chroma` has the two signed bytes of sixteen pixels. */
MODERN INLINE __m256i weigh(__m256i chroma, int of_cb, int of_cr) {
    return _mm256_maddubs_epi16(_mm256_set1_epi16((int16_t)(of_cb | of_cr << 8)), chroma);
}

MODERN INLINE __m256i times(__m256i values, int16_t factor) {
    return _mm256_mulhrs_epi16(values, _mm256_set1_epi16(factor));
}

MODERN INLINE void to_rgb(__m256i luma, __m256i chroma, __m256i *rgb) {
    __m256i high = weigh(chroma, -GREEN_OF_CB >> LOW_BITS, -GREEN_OF_CR >> LOW_BITS);
    __m256i low = weigh(chroma, -GREEN_OF_CB & LOW_MASK, -GREEN_OF_CR & LOW_MASK);
    __m256i less_green = _mm256_add_epi16(high, _mm256_srai_epi16(low, LOW_BITS));
    rgb[0] = _mm256_add_epi16(luma, times(weigh(chroma, 0, 2), HALF_RED));
    rgb[1] = _mm256_sub_epi16(luma, times(less_green, 1 << (LOW_BITS - 1)));
    rgb[2] = _mm256_add_epi16(luma, times(weigh(chroma, 2, 0), HALF_BLUE));
}

MODERN INLINE void convert(const uint8_t *const *given, int is_ycc, int width, size_t apart,
                           uint8_t *out) {
    const uint8_t *rows[3] = {given[0], given[1], given[2]};
    __m256i zero = _mm256_setzero_si256(), centre = _mm256_set1_epi8(INT8_MIN);
    for (int next = 0; next < width; next += 32) {
        size_t x = next + 32 > width ? width - 32 : next; /* The last overlaps the one before. */
        __m256i bytes[3], low[3], high[3];
        UNROLLED for (int c = 0; c < 3; c++) bytes[c] = _mm256_loadu_si256((void *)(rows[c] + x));
        if (is_ycc) {
            __m256i cb = bytes[1] ^ centre, cr = bytes[2] ^ centre;
            to_rgb(_mm256_unpacklo_epi8(bytes[0], zero), _mm256_unpacklo_epi8(cb, cr), low);
            to_rgb(_mm256_unpackhi_epi8(bytes[0], zero), _mm256_unpackhi_epi8(cb, cr), high);
            UNROLLED for (int c = 0; c < 3; c++) bytes[c] = _mm256_packus_epi16(low[c], high[c]);
        }
        if (apart)
            for (size_t c = 0; c < 3; c++)
                _mm256_storeu_si256((void *)(out + c * apart + x), bytes[c]);
        else
            store_rgb(out + 3 * x, bytes);
    }
}

/* A loop with no branch in it keeps its constants in registers. */
MODERN void convert_rgb_avx2(const uint8_t *const *rows, int is_ycc, int width, size_t apart,
                             uint8_t *out) {
    if (is_ycc && apart)
        convert(rows, 1, width, apart, out);
    else if (is_ycc)
        convert(rows, 1, width, 0, out);
    else
        convert(rows, 0, width, apart, out);
}
#endif
