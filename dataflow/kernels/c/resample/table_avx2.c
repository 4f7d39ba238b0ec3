#include "table.h"
#include "vectors_avx2.h"

#if HAVE_AVX2

#define FUSED __attribute__((target("avx2,fma")))

/* A byte that is written three times over is x * (2^24 - 1) / 255, so one step up from it lies
 * x / 255, rounded, times 2^24. The other numbers are scaled to match. */
#define SCALE 16777216.0f

/* Of eight bytes, with `mean` times SCALE, and `high` and `low` over it. */
FUSED SPECIALISED __m256 formula(const uint8_t *from, __m256 mean, __m256 high, __m256 low) {
    const __m256i thrice = _mm256_setr_epi8(0, 0, 0, -1, 1, 1, 1, -1, 2, 2, 2, -1, 3, 3, 3, -1, 4,
                                            4, 4, -1, 5, 5, 5, -1, 6, 6, 6, -1, 7, 7, 7, -1);
    int64_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    __m256 x = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(_mm256_set1_epi64x(bytes), thrice));
    __m256 centred = _mm256_fmadd_ps(x, _mm256_set1_ps(1 / SCALE), x) - mean;
    return _mm256_fmadd_ps(centred, high, centred * low);
}

FUSED static int formula_holds(const uint8_t *entries, float mean, float high, float low) {
    /* Spread over the whole range, so that most wrong guesses fail on the first vector. */
    static const int starts[] = {248, 0, 112};
    for (int i = -3; i < 32; i++) {
        int start = i < 0 ? starts[i + 3] : 8 * i;
        uint64_t values = 0x0706050403020100u + 0x0101010101010101u * (uint64_t)start;
        __m256 results = formula((const uint8_t *)&values, _mm256_set1_ps(mean) * SCALE,
                                 _mm256_set1_ps(high) / SCALE, _mm256_set1_ps(low) / SCALE);
        __m256i differs = _mm256_castps_si256(results) ^ load_vector(entries + 4 * start);
        if (!_mm256_testz_si256(differs, differs)) return 0;
    }
    return 1;
}

int formula_holds_vectors(const uint8_t *entries, float mean, float high, float low) {
    return x86_has(X86_FMA) && formula_holds(entries, mean, high, low);
}

FUSED SPECIALISED __m256 repeating(const float *values, int period, int start) {
#define AT(i) values[(start + (i)) % period]
    return _mm256_setr_ps(AT(0), AT(1), AT(2), AT(3), AT(4), AT(5), AT(6), AT(7));
}

FUSED SPECIALISED void compute(const uint8_t *from, uint8_t *to, ptrdiff_t count,
                               const Table *table, ptrdiff_t channel, int period, int streams) {
    __m256 mean[FORMULA_CHANNELS], high[FORMULA_CHANNELS], low[FORMULA_CHANNELS];
    for (int i = 0; i < period; i++) {
        mean[i] = repeating(table->mean + channel, period, 8 * i) * SCALE;
        high[i] = repeating(table->high + channel, period, 8 * i) / SCALE;
        low[i] = repeating(table->low + channel, period, 8 * i) / SCALE;
    }
#pragma GCC unroll 4
    for (ptrdiff_t next = 0; next < count; next += 8) {
        ptrdiff_t at = (streams ? next : smaller(next, count - 8)) * period;
        for (int i = 0; i < period; i++, at += 8) {
            __m256 results = formula(from + at, mean[i], high[i], low[i]);
            if (streams)
                _mm256_stream_ps((void *)(to + 4 * at), results);
            else
                store_vector(to + 4 * at, _mm256_castps_si256(results));
        }
    }
}

FUSED int compute_vectors(const uint8_t *from, uint8_t *to, ptrdiff_t count, const Table *table,
                          ptrdiff_t channel, int period) {
    /* Streaming pays only for whole cache lines. */
    int streams = table->streams && (uintptr_t)to % 64 == 0 && count % 16 == 0;
    if (period == 1 && streams)
        compute(from, to, count, table, channel, 1, 1);
    else if (period == 1)
        compute(from, to, count, table, channel, 1, 0);
    else if (period == 3 && streams)
        compute(from, to, count, table, 0, 3, 1);
    else if (period == 3)
        compute(from, to, count, table, 0, 3, 0);
    else
        compute(from, to, count, table, 0, 4, 0);
    return 1;
}

int end_streaming_avx2(void) {
    _mm_sfence();
    return 1;
}

#endif
