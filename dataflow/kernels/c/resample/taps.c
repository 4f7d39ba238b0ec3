#include "taps.h"

#include <math.h>

#define PI 3.141592653589793
#define LARGEST 1099511627776.0 /* 2^40, so that no sum or product below overflows */

static const double RADII[] = {1.0, 2.0, 3.0, 0.5};

static inline ptrdiff_t round_down(double value) {
    ptrdiff_t whole = (ptrdiff_t)value;
    return whole - ((double)whole > value);
}

/* sin(pi x) from its series, because a library's sine varies with the processor. */
static double sin_pi(double x) {
    ptrdiff_t whole = round_down(x + 0.5);
    double angle = (x - (double)whole) * PI, square = angle * angle, series = 1.0;
#pragma GCC unroll 8
    for (int n = 16; n > 0; n -= 2) series = 1.0 - series * (square * (1.0 / (n * (n + 1))));
    return (whole % 2 ? -angle : angle) * series;
}

static double weigh(double distance, const Shape *shape, Filter filter) {
    double x = distance * shape->narrow, a = shape->a, half = shape->half;
    switch (filter) {
    case FILTER_BILINEAR: return x < 1.0 ? 1.0 - x : 0.0;
    case FILTER_BICUBIC:
        if (x < 1.0) return CUBIC_NEAR(x, a);
        return x < 2.0 ? CUBIC_FAR(x, a) : 0.0;
    case FILTER_LANCZOS:
        x = x > 1e-9 ? x : 1e-9;
        return x < 3.0 ? sin_pi(x) * sin_pi(x / 3.0) / (x * x * (PI * PI / 3.0)) : 0.0;
    default:
        x = (distance + 0.5 < half ? distance + 0.5 : half) -
            (distance - 0.5 > -half ? distance - 0.5 : -half);
        return x > 0.0 ? x : 0.0;
    }
}

static Shape shape_of(const Axis *axis, Filter filter, int antialias) {
    double widen = antialias && axis->widen > 1.0 ? axis->widen : 1.0;
    Shape shape = {.radius = RADII[filter] * widen,
                   .narrow = 1.0 / widen,
                   .half = fabs(axis->scale) * 0.5,
                   .a = antialias ? -0.5 : -0.75,
                   .drops = antialias || filter == FILTER_AREA};
    if (filter == FILTER_AREA) shape.radius = shape.half + RADII[filter];
    shape.margin = shape.drops ? 1.0 : shape.radius;
    return shape;
}

/* The pixels `low` to `high` lie under the filter; `first` to `final` are those in the source. */
typedef struct {
    double position;
    ptrdiff_t low, high, first, final;
} Footprint;

static inline Footprint footprint(const Axis *axis, const Shape *shape, ptrdiff_t output) {
    ptrdiff_t last = axis->length - 1;
    double position = clamp_real(axis->scale * (double)(axis->start + output) + axis->offset,
                                 -shape->margin, (double)last + shape->margin);
    ptrdiff_t low = round_down(position - shape->radius) + 1;
    ptrdiff_t high = larger(-round_down(-(position + shape->radius)) - 1, low);
    ptrdiff_t first = clamp(low, 0, last), final = clamp(high, 0, last);
    return (Footprint){position, shape->drops ? first : low, shape->drops ? final : high, first,
                       final};
}

/* Fills `raw` with the weight of each source pixel of the footprint, and returns their sum. */
static double weigh_footprint(double *raw, Footprint at, const Shape *shape, Filter filter) {
    ptrdiff_t count = at.final - at.first + 1;
    double total = 0.0;
    if (at.low == at.first && at.high == at.final) {
        for (ptrdiff_t k = 0; k < count; k++)
            total += raw[k] = weigh(fabs((double)(at.first + k) - at.position), shape, filter);
    } else {
        memset(raw, 0, (size_t)count * sizeof *raw);
        for (ptrdiff_t pixel = at.low; pixel <= at.high; pixel++)
            raw[clamp(pixel, at.first, at.final) - at.first] +=
                weigh(fabs((double)pixel - at.position), shape, filter);
        for (ptrdiff_t k = 0; k < count; k++) total += raw[k];
    }
    /* Outside the source, only a filter's tail is left. If its lobes nearly cancel, scaling them
     * to sum to one gives wild weights that overflow, so the nearest pixel stands in. */
    double magnitude = 0.0;
    for (ptrdiff_t k = 0; k < count; k++) magnitude += fabs(raw[k]);
    if (total > 1e-9 && magnitude < 1.9 * total) return total;
    memset(raw, 0, (size_t)count * sizeof *raw);
    return raw[clamp(round_down(at.position + 0.5), at.first, at.final) - at.first] = 1.0;
}

static void fill_taps(Taps *taps, Axis axis, Shape shape, Filter filter, int real, int backwards,
                      double *raw) {
    double one = (double)(1 << taps->bits);
    for (ptrdiff_t i = 0; i < axis.count; i++) {
        while (WITH_AVX2(four_taps_avx2(taps, &axis, &shape, filter, i, real, backwards))) i += 4;
        if (i == axis.count) break;
        Footprint at = footprint(&axis, &shape, backwards ? axis.count - 1 - i : i);
        ptrdiff_t count = at.final - at.first + 1;
        double share = 1.0 / weigh_footprint(raw, at, &shape, filter), running = 0.0;
        Weight *weights = taps->weights + i * taps->stride;
        /* Rounding the running sum makes the weights add up to exactly one. */
        for (ptrdiff_t k = 0, before = 0; k < count; k++) {
            running += raw[k] * share;
            ptrdiff_t after = round_down(running * one + 0.5);
            if (real)
                weights[k].real = (float)(raw[k] * share);
            else
                weights[k].fixed = (int32_t)(after - before);
            before = after;
        }
        taps->first[i] = at.first - taps->low;
        taps->count[i] = count;
        taps->most = larger(taps->most, count);
    }
}

static int in_range(double value) { return fabs(value) <= LARGEST; }

Status make_taps(Taps *taps, const Axis *axis, Filter filter, int antialias, int real,
                 int backwards) {
    if (axis->length < 1 || axis->count < 1 || !in_range((double)axis->length) ||
        !in_range(axis->scale) || !in_range(axis->offset) || !in_range(axis->widen) ||
        !in_range((double)axis->start) || !in_range((double)axis->count))
        return "an axis has a number that is out of range";
    Shape shape = shape_of(axis, filter, antialias);
    Footprint one = footprint(axis, &shape, 0), other = footprint(axis, &shape, axis->count - 1);
    taps->outputs = axis->count;
    taps->low = smaller(one.first, other.first);
    taps->high = larger(one.final, other.final) + 1;
    taps->bits = shape.radius > WIDE_RADIUS ? WIDE_BITS : NARROW_BITS;
    taps->stride =
        round_up(smaller((ptrdiff_t)(2.0 * shape.radius) + 2, taps->high - taps->low), 2);
    taps->first = allocate(axis->count, 2 * sizeof *taps->first);
    taps->weights = calloc((size_t)axis->count, (size_t)taps->stride * sizeof(Weight));
    double *raw = allocate(taps->stride, sizeof *raw);
    if (!taps->first || !taps->weights || !raw) return free(raw), NO_MEMORY;
    taps->count = taps->first + axis->count;
    fill_taps(taps, *axis, shape, filter, real, backwards, raw);
    free(raw);
    return NULL;
}

void free_taps(Taps *taps) {
    free(taps->first);
    free(taps->weights);
}
