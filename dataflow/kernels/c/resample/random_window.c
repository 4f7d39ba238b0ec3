#include "random_window.h"

#include <math.h>

#include "derive.h"

#define LONGEST 16777216.0 /* Up to this side, an error in exp's last bits stays within DOUBT. */
#define DOUBT 1e-6

typedef struct {
    uint64_t stream, count;
} Rng;

static double next_random(Rng *rng) {
    return (double)(derive(rng->stream, rng->count++) >> 11) * 0x1p-53;
}

static double next_uniform(Rng *rng, const double ends[2]) {
    return ends[0] + (ends[1] - ends[0]) * next_random(rng);
}

int draw_window(const WindowRanges *ranges, uint64_t key, const int64_t size[2],
                int64_t window[4]) {
    Rng rng = {derive(key, ranges->draw_id), 0};
    for (int attempt = 0; attempt < ranges->attempts; attempt++) {
        double area = (double)size[0] * (double)size[1] * next_uniform(&rng, ranges->scale);
        double ratio = exp(next_uniform(&rng, ranges->log_ratio));
        double sides[2] = {sqrt(area / ratio), sqrt(area * ratio)};
        int64_t lengths[2];
        int fits = 1;
        for (int axis = 0; axis < 2; axis++) {
            if (!(sides[axis] < LONGEST)) return 0;
            lengths[axis] = (int64_t)(sides[axis] + 0.5);
            if (fabs(sides[axis] - (double)lengths[axis]) > 0.5 - DOUBT) return 0;
            fits &= lengths[axis] > 0 && lengths[axis] <= size[axis];
        }
        if (!fits) continue;
        for (int axis = 0; axis < 2; axis++) {
            window[axis] = (int64_t)(next_random(&rng) * (double)(size[axis] - lengths[axis] + 1));
            window[2 + axis] = lengths[axis];
        }
        return 1;
    }
    return 0;
}
