#include "blocks_avx2.h"
#include "copy.h"

#if HAVE_AVX2

/* Loads the block of the eight RGB pixels that start at `from`, `step` bytes apart. */
AVX2 SPECIALISED __m256i load_block(const uint8_t *from, ptrdiff_t plane, int step) {
    if (step == 3)
        return _mm256_shuffle_epi8(load_lanes(from, from + 8),
                                   _mm256_setr_epi8(0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11, 0, 0, 0,
                                                    0, 4, 7, 10, 13, 5, 8, 11, 14, 6, 9, 12, 15, 0,
                                                    0, 0, 0));
    if (step == -3)
        return _mm256_shuffle_epi8(load_lanes(from - 13, from - 21),
                                   _mm256_setr_epi8(13, 10, 7, 4, 14, 11, 8, 5, 15, 12, 9, 6, 0, 0,
                                                    0, 0, 9, 6, 3, 0, 10, 7, 4, 1, 11, 8, 5, 2, 0,
                                                    0, 0, 0));
    if (step == -1) from -= 7;
    __m128i first = _mm_unpacklo_epi32(_mm_loadl_epi64((const void *)from),
                                       _mm_loadl_epi64((const void *)(from + plane)));
    __m256i planes = _mm256_setr_m128i(first, _mm_loadl_epi64((const void *)(from + 2 * plane)));
    if (step == 1)
        return _mm256_permutevar8x32_epi32(planes, _mm256_setr_epi32(0, 1, 4, 0, 2, 3, 5, 0));
    planes = _mm256_permutevar8x32_epi32(planes, _mm256_setr_epi32(2, 3, 5, 0, 0, 1, 4, 0));
    return _mm256_shuffle_epi8(planes,
                               BOTH_LANES(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 0, 0, 0, 0));
}

AVX2 SPECIALISED void move_blocks(Row from, Row to, int step, int planar) {
    for (ptrdiff_t next = 0; next < from.width; next += 8) {
        ptrdiff_t x = smaller(next, from.width - 8);
        __m256i block = load_block(from.data + x * step, from.channel_stride, step);
        if (planar)
            store_planar(to.data + x, to.channel_stride, block, 3);
        else
            store_packed(to.data + 3 * x, block, 3);
    }
}

AVX2 static void pack_planes(Row from, Row to) {
    for (ptrdiff_t next = 0; next < from.width; next += 32) {
        ptrdiff_t x = smaller(next, from.width - 32);
        __m256i channels[3];
        for (int c = 0; c < 3; c++)
            channels[c] = load_vector(from.data + c * from.channel_stride + x);
        store_rgb(to.data + 3 * x, channels);
    }
}

AVX2 static void split_pixels(Row from, Row to) {
    for (ptrdiff_t next = 0; next < from.width; next += 32) {
        ptrdiff_t x = smaller(next, from.width - 32);
        __m256i channels[3];
        load_rgb(from.data + 3 * x, channels);
        for (int c = 0; c < 3; c++) store_vector(to.data + c * to.channel_stride + x, channels[c]);
    }
}

AVX2 static void mirror_planes(Row from, Row to) {
    __m128i backwards = _mm_setr_epi8(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    for (ptrdiff_t c = 0; c < from.channels; c++)
        for (ptrdiff_t next = 0; next < from.width; next += 16) {
            ptrdiff_t x = smaller(next, from.width - 16);
            const void *source = from.data + c * from.channel_stride - x - 15;
            _mm_storeu_si128((void *)(to.data + c * to.channel_stride + x),
                             _mm_shuffle_epi8(_mm_loadu_si128(source), backwards));
        }
}

AVX2 int stream_bytes_avx2(const uint8_t *from, uint8_t *to, ptrdiff_t size) {
    enum { LINE = 64, AHEAD = 32 * LINE };
    ptrdiff_t at = smaller((ptrdiff_t)(-(uintptr_t)to % LINE), size);
    memcpy(to, from, (size_t)at);
    for (; at + LINE <= size; at += LINE) {
        __builtin_prefetch((const void *)((uintptr_t)from + (uintptr_t)at + AHEAD), 0, 0);
        _mm256_stream_si256((void *)(to + at), load_vector(from + at));
        _mm256_stream_si256((void *)(to + at + 32), load_vector(from + at + 32));
    }
    memcpy(to + at, from + at, (size_t)(size - at));
    return end_streaming_avx2();
}

AVX2 int move_row_avx2(const Row *from, const Row *to) {
    ptrdiff_t step = from->pixel_stride;
    int planar = to->pixel_stride == 1;
    if (planar && step == -1 && from->width >= 16) return mirror_planes(*from, *to), 1;
    if (from->channels != 3 || from->width < 8) return 0;
    if (planar && has_whole_pixels(from)) {
        if (step == 3 && from->width >= 32) return split_pixels(*from, *to), 1;
        if (step == 3) return move_blocks(*from, *to, 3, 1), 1;
        if (step == -3) return move_blocks(*from, *to, -3, 1), 1;
    } else if (is_packed(to)) {
        if (step == 1 && from->width >= 32) return pack_planes(*from, *to), 1;
        if (step == 1) return move_blocks(*from, *to, 1, 0), 1;
        if (step == -1) return move_blocks(*from, *to, -1, 0), 1;
        if (step == -3 && has_whole_pixels(from)) return move_blocks(*from, *to, -3, 0), 1;
    }
    return 0;
}

#endif
