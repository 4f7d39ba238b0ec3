#include "table.h"

#if HAVE_NEON
#include <arm_neon.h>

/* 1 / 255, in two floats. Multiplying by such a reciprocal rounds as the slower division does. */
#define UNIT_HIGH ((float)(1.0 / 255.0))
#define UNIT_LOW ((float)(1.0 / 255.0 - UNIT_HIGH))

SPECIALISED uint8x16_t formula(uint16x4_t values, float32x4_t mean, float32x4_t high,
                               float32x4_t low) {
    float32x4_t x = vcvtq_f32_u32(vmovl_u16(values));
    float32x4_t centred = vsubq_f32(vfmaq_n_f32(vmulq_n_f32(x, UNIT_LOW), x, UNIT_HIGH), mean);
    return vreinterpretq_u8_f32(vfmaq_f32(vmulq_f32(centred, low), centred, high));
}

int formula_holds_vectors(const uint8_t *entries, float mean, float high, float low) {
    uint16x4_t ramp = {0, 1, 2, 3};
    /* A step of 37 reaches all 64 vectors, spread out so that a wrong guess fails early. */
    for (int i = 0; i < 64; i++) {
        int start = 4 * ((63 + 37 * i) % 64);
        uint8x16_t results = formula(vadd_u16(ramp, vdup_n_u16((uint16_t)start)), vdupq_n_f32(mean),
                                     vdupq_n_f32(high), vdupq_n_f32(low));
        if (vmaxvq_u8(veorq_u8(results, vld1q_u8(entries + 4 * start)))) return 0;
    }
    return 1;
}

SPECIALISED float32x4_t repeating(const float *values, int period, int start) {
#define AT(i) values[(start + (i)) % period]
    return (float32x4_t){AT(0), AT(1), AT(2), AT(3)};
}

SPECIALISED void compute(const uint8_t *from, uint8_t *to, ptrdiff_t count, const Table *table,
                         ptrdiff_t channel, int period) {
    float32x4_t mean[FORMULA_CHANNELS], high[FORMULA_CHANNELS], low[FORMULA_CHANNELS];
    for (int i = 0; i < period; i++) {
        mean[i] = repeating(table->mean + channel, period, 4 * i);
        high[i] = repeating(table->high + channel, period, 4 * i);
        low[i] = repeating(table->low + channel, period, 4 * i);
    }
    for (ptrdiff_t next = 0; next < count; next += 8) {
        ptrdiff_t at = smaller(next, count - 8) * period;
        for (int i = 0; i < period; i++, at += 8) {
            uint16x8_t values = vmovl_u8(vld1_u8(from + at));
            int a = 2 * i % period, b = (2 * i + 1) % period;
            vst1q_u8(to + 4 * at, formula(vget_low_u16(values), mean[a], high[a], low[a]));
            vst1q_u8(to + 4 * at + 16, formula(vget_high_u16(values), mean[b], high[b], low[b]));
        }
    }
}

int compute_vectors(const uint8_t *from, uint8_t *to, ptrdiff_t count, const Table *table,
                    ptrdiff_t channel, int period) {
    switch (period) {
    case 1: compute(from, to, count, table, channel, 1); break;
    case 3: compute(from, to, count, table, 0, 3); break;
    default: compute(from, to, count, table, 0, 4);
    }
    return 1;
}

#endif
