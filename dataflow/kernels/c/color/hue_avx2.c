/* The hue shift of hue.c, eight pixels at a time. Whole numbers are exact in its float lanes. */
#include "color.h"

#if HAVE_AVX2
#include <immintrin.h>

#define ALL _mm256_set1_ps

/* Moves one channel of the four pixels in each half of a vector to 32-bit lanes. */
AVX2 INLINE __m256 channel_of(__m256i pixels, int channel) {
    __m256i places = _mm256_setr_epi32(0, 3, 6, 9, 0, 3, 6, 9);
    __m256i picks = _mm256_add_epi32(places, _mm256_set1_epi32(channel - 256));
    return _mm256_cvtepi32_ps(_mm256_shuffle_epi8(pixels, picks));
}

AVX2 INLINE __m256 either(__m256 condition, __m256 yes, __m256 no) {
    return _mm256_blendv_ps(no, yes, condition);
}

AVX2 INLINE __m256 equal(__m256 a, __m256 b) { return _mm256_cmp_ps(a, b, _CMP_EQ_OQ); }

/* `amount` where a < b, and otherwise 0. */
AVX2 INLINE __m256 if_less(__m256 a, __m256 b, float amount) {
    return _mm256_and_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ), ALL(amount));
}

AVX2 INLINE __m256 to_level(__m256 x) {
    __m256 level = _mm256_floor_ps(x * 255.0f);
    return level - if_less(x * 256.0f - level, x, 1);
}

typedef struct {
    __m256 hue, saturation, value;
} Hsv;

AVX2 INLINE Hsv to_hsv(Source rgb) {
    __m256i pixels = _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128((void *)rgb)),
                                             _mm_loadu_si128((void *)(rgb + 12)), 1);
    __m256 red = channel_of(pixels, 0), green = channel_of(pixels, 1), blue = channel_of(pixels, 2);
    __m256 upper = _mm256_max_ps(green, blue), lower = _mm256_min_ps(green, blue);
    __m256 high = _mm256_max_ps(red, upper), chroma = high - _mm256_min_ps(red, lower);
    __m256 middle = _mm256_max_ps(_mm256_min_ps(red, upper), lower);
    __m256 is_red = equal(red, high), is_green = equal(green, high);
    __m256 next = either(is_red, green, either(is_green, blue, red));
    __m256 turn = either(equal(next, middle), ALL(1), ALL(-1));
    __m256 bound = _mm256_andnot_ps(is_red, either(is_green, ALL(2), ALL(4))) + turn;
    __m256 part = turn * (high - middle) / _mm256_max_ps(chroma, ALL(1));
    __m256 hue = (bound - part) / 6.0f + if_less(bound, ALL(0), 1);
    return (Hsv){to_level(hue), to_level(chroma / _mm256_max_ps(high, ALL(1))), high};
}

/* How far a channel lies below the value. It is highest within 85 steps of its own hue, of 510
 * in the circle, and lowest beyond 170. */
AVX2 INLINE __m256i drop(__m256 steps, float own, __m256 chroma) {
    __m256 apart = _mm256_andnot_ps(ALL(-0.0f), steps - own);
    __m256 beyond = _mm256_min_ps(apart - 85.0f, 425.0f - apart);
    __m256 fall = _mm256_min_ps(_mm256_max_ps(beyond, ALL(0)), ALL(85));
    return _mm256_cvttps_epi32(chroma * fall * (1.0f / (85 * 255)) + 0.5f);
}

AVX2 INLINE void to_rgb(Hsv hsv, float shift, Target out) {
    __m256 hue = hsv.hue + shift, chroma = hsv.value * hsv.saturation;
    __m256 steps = (hue - if_less(ALL(255), hue, 256)) * 2.0f;
    __m256i values = _mm256_cvttps_epi32(hsv.value * (float)0x010101);
    __m256i drops = drop(steps, 0, chroma) | _mm256_slli_epi32(drop(steps, 170, chroma), 8) |
                    _mm256_slli_epi32(drop(steps, 340, chroma), 16);
    __m128i packing = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
    __m256i pixels =
        _mm256_shuffle_epi8(_mm256_sub_epi8(values, drops), _mm256_broadcastsi128_si256(packing));
    _mm_storeu_si128((void *)out, _mm256_castsi256_si128(pixels));
    _mm_storeu_si128((void *)(out + 12), _mm256_extracti128_si256(pixels, 1));
}

AVX2 ptrdiff_t shift_hue_avx2(Source rgb, Target out, ptrdiff_t count, uint8_t shift) {
    /* Two short loops keep more pixels in flight than one long chain of dependent steps. */
    enum { BLOCK = 64 };
    Hsv block[BLOCK];
    /* A vector's loads and stores reach four bytes past its pixels, so the last two are left. */
    ptrdiff_t vectors = LARGER(count - 2, 0) / 8;
    for (ptrdiff_t start = 0; start < vectors; start += BLOCK) {
        ptrdiff_t length = SMALLER(vectors - start, BLOCK);
        for (ptrdiff_t i = 0; i < length; i++)
            block[i] = to_hsv(rgb + 24 * (start + i));
        for (ptrdiff_t i = 0; i < length; i++)
            to_rgb(block[i], shift, out + 24 * (start + i));
    }
    return 8 * vectors;
}
#endif
