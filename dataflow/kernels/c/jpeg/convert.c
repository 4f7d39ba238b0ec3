#include "convert.h"

#include <string.h>

#include "request.h"

INLINE uint8_t shifted(int luma, int change) {
    return lesser(greater(luma + ((change + 32768) >> 16), 0), 255);
}

void convert_row(const uint8_t *const *rows, int is_ycc, int channels, int width, size_t apart,
                 uint8_t *out) {
    if (channels == 1) {
        memcpy(out, rows[0], width);
        return;
    }
    if (vectors_in_use && channels == 3 && width >= VECTOR_PIXELS) {
#if HAVE_AVX2
        return convert_rgb_avx2(rows, is_ycc, width, apart, out);
#elif HAVE_NEON
        if (!apart) return convert_rgb_neon(rows, is_ycc, width, out);
#endif
    }
    uint8_t inverted = channels == 4 ? 255 : 0;
    size_t step = apart ? 1 : channels;
    apart += !apart;
    for (int x = 0; x < width; x++, out += step) {
        for (int c = is_ycc ? 3 : 0; c < channels; c++) out[c * apart] = rows[c][x];
        if (!is_ycc) continue;
        int luma = rows[0][x], cb = rows[1][x] - 128, cr = rows[2][x] - 128;
        out[0] = inverted ^ shifted(luma, RED_OF_CR * cr);
        out[apart] = inverted ^ shifted(luma, GREEN_OF_CB * cb + GREEN_OF_CR * cr);
        out[2 * apart] = inverted ^ shifted(luma, BLUE_OF_CB * cb);
    }
}
