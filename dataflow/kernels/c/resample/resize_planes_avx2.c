/* Resizes RGB rows across into planes, with short sums. A vector then holds sixteen outputs, where
 * across_pixels has room for six. */
#include "across_avx2.h"
#include "short_sums_avx2.h"

#if HAVE_AVX2

enum {
    RUN = 8,         /* the outputs of a lane, which one load of 16 bytes serves */
    BLOCK = 4 * RUN, /* the outputs that are stored at once */
};

/* Two runs of a block, the first and third or the second and fourth, which packing interleaves. */
typedef struct {
    __m256i pick; /* each output's first two pixels */
    __m256i coarse[SHORT_TAPS / 2], fine[SHORT_TAPS / 2];
    ptrdiff_t starts[2]; /* of the loads */
} Runs;

/* The last block overlaps the one before it. */
static ptrdiff_t block_start(const Taps *taps, ptrdiff_t block) {
    return smaller(block * BLOCK, taps->outputs - BLOCK);
}

/* Fills in a lane for the outputs from `x` on. Returns 0 if they do not suit. */
SPECIALISED int plan_run(const Taps *taps, ptrdiff_t x, Runs *runs, int lane, int count) {
    ptrdiff_t start = runs->starts[lane] = smaller(taps->first[x], taps->first[x + RUN - 1]);
    uint16_t picks[RUN], coarse[SHORT_TAPS / 2][RUN], fine[SHORT_TAPS / 2][RUN];
    int suits = 1;
    for (int i = 0; i < RUN; i++, x++) {
        ptrdiff_t place = taps->first[x] - start;
        SplitWeights split;
        suits &= split_weights(taps->weights + x * taps->stride, count, &split);
        suits &= place >= 0 && place <= 14;
        picks[i] = (uint16_t)(0x0100 + 0x0101 * place);
        for (int k = 0; k < count / 2; k++)
            coarse[k][i] = split.coarse[k], fine[k][i] = split.fine[k];
    }
    memcpy((__m128i *)&runs->pick + lane, picks, sizeof picks);
    for (int k = 0; k < count / 2; k++) {
        memcpy((__m128i *)&runs->coarse[k] + lane, coarse[k], sizeof picks);
        memcpy((__m128i *)&runs->fine[k] + lane, fine[k], sizeof picks);
    }
    return suits;
}

Across *plan_planes_avx2(const Taps *taps, Row *layout) {
    if (layout->channels != 3 || layout->item_size != 1 || taps->most > SHORT_TAPS ||
        taps->outputs < BLOCK)
        return NULL;
    ptrdiff_t blocks = (taps->outputs + BLOCK - 1) / BLOCK;
    ptrdiff_t plane_bytes = round_up(taps->high - taps->low, 32) + 32;
    /* The plan itself, its runs, and the planes of two rows. */
    Across *plan = allocate(1, sizeof *plan + 2 * blocks * sizeof(Runs) + 6 * plane_bytes);
    if (!plan) return NULL;
    Runs *runs = (Runs *)plan->vectors;
    *plan = (Across){taps, *layout, blocks, (taps->most + 1) / 2,
                     .planes = (uint8_t *)(runs + 2 * blocks), .plane_bytes = plane_bytes};
    memset(plan->planes, 0, (size_t)(6 * plane_bytes));
    for (ptrdiff_t block = 0; block < blocks; block++, runs += 2)
        for (int i = 0; i < 4; i++) {
            ptrdiff_t x = block_start(taps, block) + i * RUN;
            if (!(plan->pairs == 1 ? plan_run(taps, x, runs + i % 2, i / 2, 2)
                                   : plan_run(taps, x, runs + i % 2, i / 2, 4)))
                return free(plan), NULL;
        }
    plan->layout = *layout = in_planes(*layout);
    return plan;
}

AVX2 SPECIALISED void split_channels(const uint8_t *from, uint8_t *planes, ptrdiff_t plane_bytes) {
    for (ptrdiff_t x = 0; x < plane_bytes - 32; x += 32) {
        __m256i channels[3];
        load_rgb(from + 3 * x, channels);
        for (int c = 0; c < 3; c++) store_vector(planes + c * plane_bytes + x, channels[c]);
    }
}

AVX2 SPECIALISED __m256i weigh_runs(const Runs *runs, const uint8_t *plane, ptrdiff_t pairs) {
    __m256i pixels[SHORT_TAPS / 2];
    for (ptrdiff_t k = 0; k < pairs; k++, plane += 2)
        pixels[k] = _mm256_shuffle_epi8(
            load_lanes(plane + runs->starts[0], plane + runs->starts[1]), runs->pick);
    return short_sums(pixels, runs->coarse, runs->fine, pairs);
}

/* The planes of each row lie `apart`. Unless it is NULL, `next` has two packed rows to fetch. */
AVX2 SPECIALISED void across_planes(const Across *plan, const uint8_t *const from[2],
                                    ptrdiff_t apart, uint8_t *const to[2], const uintptr_t *next,
                                    ptrdiff_t pairs) {
    /* Local copies stay in registers, although a store of bytes might change any memory. */
    const uint8_t *planes[2] = {from[0], from[1]};
    uint8_t *rows[2] = {to[0], to[1]};
    Taps taps = *plan->taps;
    ptrdiff_t blocks = plan->blocks, channel_stride = plan->layout.channel_stride, ahead = 0;
    /* Fetches are spread over the arithmetic, since a burst of them would wait for memory. */
    ptrdiff_t fetch_step = (taps.high - taps.low) / blocks + 1;
    for (ptrdiff_t block = 0; block < blocks; block++, ahead += 3 * fetch_step) {
        const Runs *given = (const Runs *)plan->vectors + 2 * block;
        Runs even = given[0], odd = given[1];
        ptrdiff_t x = block_start(&taps, block);
        for (int r = 0; r < 2; r++)
            for (int c = 0; c < 3; c++) {
                const uint8_t *plane = planes[r] + c * apart;
                if (next) fetch((const uint8_t *)next[r], ahead + c * fetch_step);
                store_vector(rows[r] + c * channel_stride + x,
                             _mm256_packus_epi16(weigh_runs(&even, plane, pairs),
                                                 weigh_runs(&odd, plane, pairs)));
            }
    }
}

AVX2 void across_packed_avx2(const Across *plan, const uint8_t *const from[2],
                             uint8_t *const to[2], ptrdiff_t ahead) {
    ptrdiff_t apart = plan->plane_bytes;
    const uint8_t *planes[2] = {plan->planes, plan->planes + 3 * apart};
    uintptr_t next[2];
    for (int r = 0; r < 2; r++) {
        split_channels(from[r], plan->planes + 3 * r * apart, apart);
        next[r] = (uintptr_t)from[r] + (uintptr_t)ahead;
    }
    if (plan->pairs == 1)
        across_planes(plan, planes, apart, to, next, 1);
    else
        across_planes(plan, planes, apart, to, next, 2);
}

int takes_planes_avx2(const Across *plan) { return plan && plan->planes; }

AVX2 int across_planes_avx2(const Across *plan, const uint8_t *const from[2], ptrdiff_t apart,
                            uint8_t *const to[2]) {
    if (plan->pairs == 1)
        across_planes(plan, from, apart, to, NULL, 1);
    else
        across_planes(plan, from, apart, to, NULL, 2);
    return 1;
}

#endif
