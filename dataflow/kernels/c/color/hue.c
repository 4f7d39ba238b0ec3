/* A hue shift through 8-bit HSV. It equals Pillow's round trip on all 2^24 colours.
 *
 * The work is split into short loops of one lane width each, over blocks that stay in the cache. */
#include "color.h"

enum { BLOCK = 512 };

typedef struct {
    uint8_t value[BLOCK], chroma[BLOCK];
    uint8_t gap[BLOCK];  /* From the largest channel down to the middle one. */
    int8_t turn[BLOCK];  /* 1 if the hue lies above the largest channel's own, otherwise -1. */
    int8_t bound[BLOCK]; /* The neighbouring secondary colour, in sixths of the circle. */
    uint8_t hue[BLOCK], saturation[BLOCK];
} Block;

/* floor(255 x) of the exact product, which float32 could round up to a whole number. */
INLINE int to_level(float x) {
    int level = (int)(x * 255.0f);
    return level - (x * 256.0f - (float)level < x);
}

INLINE void sort_channels(Source rgb, Block *restrict block, ptrdiff_t count) {
    for (ptrdiff_t i = 0; i < count; i++) {
        uint8_t red = rgb[3 * i], green = rgb[3 * i + 1], blue = rgb[3 * i + 2];
        uint8_t upper = LARGER(green, blue), lower = SMALLER(green, blue);
        uint8_t high = LARGER(red, upper), low = SMALLER(red, lower);
        uint8_t next = red == high ? green : green == high ? blue : red;
        int8_t primary = red == high ? 0 : green == high ? 2 : 4;
        uint8_t middle = red ^ green ^ blue ^ high ^ low;
        int8_t turn = next == middle ? 1 : -1;
        block->value[i] = high;
        block->chroma[i] = high - low;
        block->gap[i] = high - middle;
        block->turn[i] = turn;
        block->bound[i] = primary + turn;
    }
}

/* A grey pixel gets some hue, which its saturation of 0 makes irrelevant. */
INLINE void to_hsv(Block *restrict block, ptrdiff_t count, uint8_t shift) {
    for (ptrdiff_t i = 0; i < count; i++) {
        uint8_t chroma = block->chroma[i], value = block->value[i];
        uint8_t some_chroma = LARGER(chroma, 1), some_value = LARGER(value, 1);
        float part = (float)(block->turn[i] * block->gap[i]) / (float)some_chroma;
        float hue = ((float)block->bound[i] - part) / 6.0f;
        hue += (float)(block->bound[i] < 0);
        block->hue[i] = to_level(hue) + shift;
        block->saturation[i] = to_level((float)chroma / (float)some_value);
    }
}

INLINE void to_rgb(const Block *restrict block, Target out, ptrdiff_t count) {
    uint8_t sixths[BLOCK], lows[BLOCK], middles[BLOCK];
    for (ptrdiff_t i = 0; i < count; i++) {
        uint16_t steps = 2 * block->hue[i]; /* 85 to a sixth of the circle. */
        uint16_t sixth = steps / 85;
        uint16_t rest = steps - 85 * sixth;
        uint16_t fall = sixth & 1 ? rest : 85 - rest;
        uint16_t chroma = block->value[i] * block->saturation[i]; /* In 255ths of a level. */
        sixths[i] = sixth;
        lows[i] = block->value[i] - (uint16_t)(chroma + 127) / 255;
        middles[i] = block->value[i] - (int)((float)(chroma * fall) * (1.0f / (85 * 255)) + 0.5f);
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        uint8_t high = block->value[i], middle = middles[i], low = lows[i];
        uint8_t sixth = sixths[i] == 6 ? 0 : sixths[i];
        uint8_t red = (uint8_t)(sixth - 1) > 3 ? high : (uint8_t)(sixth - 2) > 1 ? middle : low;
        uint8_t green = sixth > 3 ? low : (uint8_t)(sixth - 1) > 1 ? middle : high;
        out[3 * i] = red;
        out[3 * i + 1] = green;
        out[3 * i + 2] = high ^ middle ^ low ^ red ^ green;
    }
}

void shift_hue(Source rgb, Target out, ptrdiff_t count, uint8_t shift) {
    Block block;
    ptrdiff_t done = 0;
#if HAVE_AVX2
    if (vectors_in_use)
        done = shift_hue_avx2(rgb, out, count, shift);
#endif
    for (ptrdiff_t start = done; start < count; start += BLOCK) {
        ptrdiff_t length = SMALLER(count - start, BLOCK);
        sort_channels(rgb + 3 * start, &block, length);
        to_hsv(&block, length, shift);
        to_rgb(&block, out + 3 * start, length);
    }
}
