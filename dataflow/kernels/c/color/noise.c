/* Noise from a table of 65536 quantiles. Each hash picks four. */
#include "color.h"
#include "derive.h"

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

INLINE float noisy(float value, float normal, Noise noise) {
    float sum = value + (normal * noise.sigma + noise.mean);
    sum = sum < noise.low ? noise.low : sum;
    return sum > noise.high ? noise.high : sum;
}

/* A row's noise is what `fill_noise` gives for the row's own key, so any part can be made alone. */
INLINE void add_noise_loop(const Image *src, const Image *out, ptrdiff_t top, ptrdiff_t left,
                           Noise noise) {
    enum { BLOCK = 1024 };
    float block[BLOCK + 4];
    ptrdiff_t length = src->width * src->channels;
    for (ptrdiff_t y = 0; y < src->height; y++) {
        uint64_t key = derive(noise.key, top + y);
        for (ptrdiff_t start = 0; start < length; start += BLOCK) {
            ptrdiff_t count = SMALLER(length - start, BLOCK), first = left * src->channels + start;
            ptrdiff_t at = (y * length + start) * src->item_size;
            fill_noise(key + first / 4 * DERIVE_STEP, noise.quantiles, block, count + first % 4);
            const float *normals = block + first % 4;
            Source from = src->data + at;
            Target to = out->data + at;
            if (src->item_size == 1)
                for (ptrdiff_t i = 0; i < count; i++)
                    to[i] = (int)(noisy(from[i], normals[i], noise) + 0.5f);
            else
                for (ptrdiff_t i = 0; i < count; i++)
                    ((float *)to)[i] = noisy(((const float *)from)[i], normals[i], noise);
        }
    }
}
DISPATCH(add_noise,
         (const Image *src, const Image *out, ptrdiff_t top, ptrdiff_t left, Noise noise),
         (src, out, top, left, noise))
