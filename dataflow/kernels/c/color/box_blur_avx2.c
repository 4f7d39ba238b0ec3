/* The row filter of box_blur.c, for a multiple of 32 values.
 *
 * Its 32-bit products are made by long multiplication in 16-bit lanes, which hold twice as many. */
#include "color.h"

#if HAVE_AVX2
#include <immintrin.h>

typedef struct {
    __m256i low, high;
} Halves;

AVX2 INLINE Halves split(uint32_t weight) {
    return (Halves){_mm256_set1_epi16((int16_t)weight), _mm256_set1_epi16((int16_t)(weight >> 16))};
}

AVX2 INLINE __m256i load(Source values) { return _mm256_loadu_si256((const __m256i *)values); }

/* The sums of two runs of 32 bytes, in the order of the unpack instructions. */
AVX2 INLINE Halves add_runs(__m256i first, __m256i second) {
    __m256i ones = _mm256_set1_epi8(1);
    return (Halves){_mm256_maddubs_epi16(_mm256_unpacklo_epi8(first, second), ones),
                    _mm256_maddubs_epi16(_mm256_unpackhi_epi8(first, second), ones)};
}

/* Bits 16 to 31 of a product. */
AVX2 INLINE __m256i upper_half(__m256i values, Halves weight) {
    return _mm256_add_epi16(_mm256_mullo_epi16(values, weight.high),
                            _mm256_mulhi_epu16(values, weight.low));
}

AVX2 INLINE __m256i weigh(__m256i inside, __m256i beyond, Halves inner, Halves outer) {
    __m256i first = _mm256_mullo_epi16(inside, inner.low);
    __m256i second = _mm256_mullo_epi16(beyond, outer.low);
    /* -1 where the lower halves carry nothing, so 129 adds the carry and the 128 that rounds. */
    __m256i no_carry =
        _mm256_cmpeq_epi16(_mm256_add_epi16(first, second), _mm256_adds_epu16(first, second));
    __m256i upper = _mm256_add_epi16(upper_half(inside, inner), upper_half(beyond, outer));
    __m256i rounding = _mm256_add_epi16(no_carry, _mm256_set1_epi16(129));
    return _mm256_srli_epi16(_mm256_add_epi16(upper, rounding), 8);
}

AVX2 INLINE void filter(Source in, Target out, ptrdiff_t length, ptrdiff_t step, ptrdiff_t radius,
                        Halves inner, Halves outer) {
    __m256i zero = _mm256_setzero_si256();
    ptrdiff_t reach = (radius + 1) * step;
    for (ptrdiff_t i = 0; i < length; i += 32) {
        __m256i centre = load(in + i);
        Halves inside = {_mm256_unpacklo_epi8(centre, zero), _mm256_unpackhi_epi8(centre, zero)};
        for (ptrdiff_t tap = 1; tap <= radius; tap++) {
            Halves pair = add_runs(load(in + i - tap * step), load(in + i + tap * step));
            inside.low = _mm256_add_epi16(inside.low, pair.low);
            inside.high = _mm256_add_epi16(inside.high, pair.high);
        }
        Halves beyond = add_runs(load(in + i - reach), load(in + i + reach));
        _mm256_storeu_si256((__m256i *)(out + i),
                            _mm256_packus_epi16(weigh(inside.low, beyond.low, inner, outer),
                                                weigh(inside.high, beyond.high, inner, outer)));
    }
}

AVX2 void box_filter_avx2(Source in, Target out, ptrdiff_t length, ptrdiff_t step, Box box) {
    Halves inner = split(box.inner), outer = split(box.outer);
    /* The radii of the usual recipes get loops of their own. */
    if (box.radius == 0)
        filter(in, out, length, step, 0, inner, outer);
    else if (box.radius == 1)
        filter(in, out, length, step, 1, inner, outer);
    else
        filter(in, out, length, step, box.radius, inner, outer);
}
#endif
