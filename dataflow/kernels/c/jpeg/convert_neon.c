#include "convert.h"

#if HAVE_NEON
#include <arm_neon.h>

/* The parts of the factors above 1, times 32768. They round alike for all 256 values. */
enum { RED_FRACTION = 13173, BLUE_FRACTION = 25297 };

INLINE int16x8_t centred(uint8x8_t bytes, uint8_t centre) {
    return vreinterpretq_s16_u16(vsubl_u8(bytes, vdup_n_u8(centre)));
}

INLINE uint8x8x3_t to_rgb(uint8x8x3_t in) {
    int16x8_t luma = centred(in.val[0], 0), cb = centred(in.val[1], 128);
    int16x8_t cr = centred(in.val[2], 128);
    /* The factor of Cr fits 16 bits once a whole Cr is taken out of it. */
    int32x4_t low = vmull_n_s16(vget_low_s16(cb), GREEN_OF_CB);
    int32x4_t high = vmull_high_n_s16(cb, GREEN_OF_CB);
    low = vmlal_n_s16(low, vget_low_s16(cr), GREEN_OF_CR + 65536);
    high = vmlal_high_n_s16(high, cr, GREEN_OF_CR + 65536);
    int16x8_t green = vrshrn_high_n_s32(vrshrn_n_s32(low, 16), high, 16);
    return (uint8x8x3_t){{
        vqmovun_s16(vaddq_s16(vaddq_s16(luma, cr), vqrdmulhq_n_s16(cr, RED_FRACTION))),
        vqmovun_s16(vaddq_s16(vsubq_s16(luma, cr), green)),
        vqmovun_s16(vaddq_s16(vaddq_s16(luma, cb), vqrdmulhq_n_s16(cb, BLUE_FRACTION))),
    }};
}

void convert_rgb_neon(const uint8_t *const *given, int is_ycc, int width, uint8_t *out) {
    const uint8_t *rows[3] = {given[0], given[1], given[2]};
    for (int next = 0; next < width; next += 8) {
        int x = next + 8 > width ? width - 8 : next; /* The last vector overlaps the one before. */
        uint8x8x3_t pixels = {{vld1_u8(rows[0] + x), vld1_u8(rows[1] + x), vld1_u8(rows[2] + x)}};
        vst3_u8(out + 3 * (size_t)x, is_ycc ? to_rgb(pixels) : pixels);
    }
}
#endif
