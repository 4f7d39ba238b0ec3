/* MixUp's blend of two float32 images, in place: into the first, or into both. */
#include "color.h"

INLINE void mix_loop(float *restrict own, float *restrict other, ptrdiff_t count, float keep,
                     float take, int both) {
    for (ptrdiff_t i = 0; i < count; i++) {
        float first = own[i], second = other[i];
        own[i] = first * keep + second * take;
        if (both)
            other[i] = second * keep + first * take;
    }
}
DISPATCH(mix,
         (float *restrict own, float *restrict other, ptrdiff_t count, float keep, float take,
          int both),
         (own, other, count, keep, take, both))
