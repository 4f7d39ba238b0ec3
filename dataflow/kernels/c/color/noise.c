/* Noise from a table of 65536 quantiles. Each hash, as dataflow.rng.derive makes it, picks four. */
#include "color.h"

INLINE uint64_t derive(uint64_t key, uint64_t counter) {
    key += (counter + 1) * 0x9E3779B97F4A7C15u;
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9u;
    key = (key ^ key >> 27) * 0x94D049BB133111EBu;
    return key ^ key >> 31;
}

INLINE void pick(uint64_t bits, const float *quantiles, float *out, int count) {
    for (int i = 0; i < count; i++)
        out[i] = quantiles[bits >> 16 * i & 0xFFFF];
}

void fill_noise(uint64_t key, const float *quantiles, float *out, ptrdiff_t count) {
    ptrdiff_t whole = count / 4;
    for (ptrdiff_t i = 0; i < whole; i++)
        pick(derive(key, i), quantiles, out + 4 * i, 4);
    pick(derive(key, whole), quantiles, out + 4 * whole, count % 4);
}
