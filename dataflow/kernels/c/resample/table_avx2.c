#include "table.h"
#include "vectors_avx2.h"

#if HAVE_AVX2

/* Fused multiply-adds are safe here, because every result is first checked against the table. */
#define FUSED __attribute__((target("avx2,fma")))

#define UNIT_HIGH ((float)(1.0 / 255.0))
#define UNIT_LOW ((float)(1.0 / 255.0 - UNIT_HIGH))

/* Multiplying by a reciprocal that is held in two floats rounds as the slower division does. */
FUSED SPECIALISED __m256 formula(__m256i values, __m256 mean, __m256 high, __m256 low) {
    __m256 x = _mm256_cvtepi32_ps(values);
    __m256 centred = _mm256_fmadd_ps(x, _mm256_set1_ps(UNIT_HIGH), x * UNIT_LOW) - mean;
    return _mm256_fmadd_ps(centred, high, centred * low);
}

FUSED static int formula_holds(const uint8_t *entries, float mean, float high, float low) {
    /* Spread over the whole range, so that most wrong guesses fail on the first vector. */
    static const int starts[] = {248, 0, 112};
    __m256i ramp = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    for (int i = -3; i < 32; i++) {
        int start = i < 0 ? starts[i + 3] : 8 * i;
        __m256i values = _mm256_add_epi32(ramp, _mm256_set1_epi32(start));
        __m256 results =
            formula(values, _mm256_set1_ps(mean), _mm256_set1_ps(high), _mm256_set1_ps(low));
        __m256i differs = _mm256_castps_si256(results) ^ load_vector(entries + 4 * start);
        if (!_mm256_testz_si256(differs, differs)) return 0;
    }
    return 1;
}

/* The `n`th nearest float: the value itself, the next, the one before, and so on. */
static float neighbour(float value, int n) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits += (uint32_t)(n % 2 ? (n + 1) / 2 : -n / 2);
    memcpy(&value, &bits, sizeof bits);
    return value;
}

/* The table's two ends give the mean and std to within rounding. */
FUSED static int find_channel(Table *table, ptrdiff_t c) {
    const uint8_t *entries = table->entries + 4 * 256 * c;
    float first, last;
    memcpy(&first, entries, sizeof first);
    memcpy(&last, entries + 4 * 255, sizeof last);
    for (int i = 0; i < 5; i++) {
        float std = neighbour((float)(1.0 / ((double)last - first)), i);
        table->high[c] = (float)(1.0 / std);
        table->low[c] = (float)(1.0 / std - table->high[c]);
        for (int j = 0; j < 3; j++) {
            table->mean[c] = neighbour(0.0f - first * std, j);
            if (formula_holds(entries, table->mean[c], table->high[c], table->low[c])) return 1;
        }
    }
    return 0;
}

int find_formula_avx2(Table *table, ptrdiff_t channels) {
    if (!__builtin_cpu_supports("fma")) return 0;
    for (ptrdiff_t c = 0; c < channels; c++)
        if (!find_channel(table, c)) return 0;
    return 1;
}

FUSED SPECIALISED __m256 repeating(const float *values, int period, int start) {
#define AT(i) values[(start + (i)) % period]
    return _mm256_setr_ps(AT(0), AT(1), AT(2), AT(3), AT(4), AT(5), AT(6), AT(7));
}

/* Maps `count` pixels, at least 8, of `period` packed channels. */
FUSED SPECIALISED void compute(const uint8_t *from, uint8_t *to, ptrdiff_t count,
                               const Table *table, ptrdiff_t channel, int period) {
    __m256 mean[FORMULA_CHANNELS], high[FORMULA_CHANNELS], low[FORMULA_CHANNELS];
    for (int i = 0; i < period; i++) {
        mean[i] = repeating(table->mean + channel, period, 8 * i);
        high[i] = repeating(table->high + channel, period, 8 * i);
        low[i] = repeating(table->low + channel, period, 8 * i);
    }
    for (ptrdiff_t next = 0; next < count; next += 8) {
        ptrdiff_t at = smaller(next, count - 8) * period;
        for (int i = 0; i < period; i++, at += 8) {
            __m256i values = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(from + at)));
            store_vector(to + 4 * at,
                         _mm256_castps_si256(formula(values, mean[i], high[i], low[i])));
        }
    }
}

FUSED int compute_row_avx2(const Row *from, const Row *to, const Table *table) {
    ptrdiff_t width = from->width;
    if (width < 8) return 0;
    if (from->pixel_stride == 1 && to->pixel_stride == 4) {
        for (ptrdiff_t c = 0; c < from->channels; c++)
            compute(from->data + c * from->channel_stride, to->data + c * to->channel_stride, width,
                    table, c, 1);
        return 1;
    }
    if (!is_packed(from) || !is_packed(to)) return 0;
    switch (from->channels) {
    case 3: compute(from->data, to->data, width, table, 0, 3); return 1;
    case 4: compute(from->data, to->data, width, table, 0, 4); return 1;
    default: return 0;
    }
}

#endif
