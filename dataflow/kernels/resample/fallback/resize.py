"""Resizing in NumPy. Every step rounds as c/resample/taps.c and resize.c do."""

from __future__ import annotations

import math

import numpy as np

from dataflow.core.arrays import Array
from dataflow.kernels.pixels import UINT8
from dataflow.kernels.resample.axis import RADII, Axis, reach, source_span
from dataflow.kernels.resample.fallback.copy import copy

# Weights of 14 bits fit the vector instructions, but are too coarse for a very wide filter.
NARROW_BITS, WIDE_BITS, WIDE_RADIUS = 14, 22, 64.0
LARGEST = 2.0**40


def to_levels(sums: Array, bits: int) -> Array:
    """Round and clip sums that have `bits` fractional bits to uint8."""
    return np.asarray(((sums + (1 << bits - 1)) >> bits).clip(0, 255), np.uint8)


def _sin_pi(x: Array) -> Array:
    """sin(pi x) from its series, because a library's sine varies with the processor."""
    whole = np.floor(x + 0.5)
    angle = (x - whole) * math.pi
    square, series = angle * angle, np.ones_like(x)
    for n in range(16, 0, -2):
        series = 1.0 - series * (square * (1.0 / (n * (n + 1))))
    return np.asarray(np.where(whole % 2 == 0, angle, -angle) * series)


def _weigh(distance: Array, axis: Axis, filter: str, antialias: bool) -> Array:
    if filter == "area":
        half = abs(axis.scale) * 0.5
        overlap = np.minimum(distance + 0.5, half) - np.maximum(distance - 0.5, -half)
        return np.where(overlap > 0.0, overlap, 0.0)
    x = distance * (1.0 / max(axis.widen, 1.0) if antialias else 1.0)
    if filter == "bilinear":
        return np.where(x < 1.0, 1.0 - x, 0.0)
    if filter == "bicubic":
        a = -0.5 if antialias else -0.75
        near = ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0
        far = (((x - 5.0) * x + 8.0) * x - 4.0) * a
        return np.where(x < 1.0, near, np.where(x < 2.0, far, 0.0))
    safe = np.maximum(x, 1e-9)
    lobes = _sin_pi(safe) * _sin_pi(safe / 3.0) / (safe * safe * (math.pi * math.pi / 3.0))
    return np.where(x < 3.0, lobes, 0.0)


def _taps(axis: Axis, filter: str, antialias: bool) -> tuple[Array, Array, Array]:
    """For each output: its first source pixel, its count of taps, and their weights."""
    radius, margin = reach(axis, filter, antialias)
    last = axis.length - 1
    outputs = np.arange(axis.start, axis.start + axis.count, dtype=np.float64)
    position = np.clip(axis.scale * outputs + axis.offset, -margin, last + margin)
    low = np.floor(position - radius).astype(np.int64) + 1
    high = np.maximum(np.ceil(position + radius).astype(np.int64) - 1, low)
    first, final = low.clip(0, last), high.clip(0, last)
    if antialias or filter == "area":
        low, high = first, final
    pixels = low[:, None] + np.arange((high - low).max() + 1)
    raw = _weigh(np.abs(pixels - position[:, None]), axis, filter, antialias)
    raw[pixels > high[:, None]] = 0.0
    # Taps outside the source add to the edge pixel's weight.
    weights, each = np.zeros_like(raw), np.arange(axis.count)
    np.add.at(weights, (each[:, None], pixels.clip(0, last) - first[:, None]), raw)
    total = weights.cumsum(axis=1)[:, -1]
    # Outside the source, the few taps left may cancel out. The nearest pixel is used then.
    empty = ~((total > 1e-9) & (np.abs(weights).cumsum(axis=1)[:, -1] < 1.9 * total))
    nearest = np.floor(position + 0.5).astype(np.int64).clip(first, final) - first
    weights[empty], total[empty] = 0.0, 1.0
    weights[each[empty], nearest[empty]] = 1.0
    return first, final - first + 1, weights * (1.0 / total)[:, None]


def _resize_rows(src: Array, axis: Axis, filter: str, antialias: bool, origin: int) -> Array:
    first, counts, weights = _taps(axis, filter, antialias)
    bits = WIDE_BITS if reach(axis, filter, antialias)[0] > WIDE_RADIUS else NARROW_BITS
    if src.dtype == UINT8:
        # Rounding the running sum makes the weights add up to exactly one.
        running = np.floor(weights.cumsum(axis=1) * (1 << bits) + 0.5)
        weights = np.diff(running, axis=1, prepend=0.0).astype(np.int32)
    else:
        weights = weights.astype(np.float32)
    total = np.zeros((axis.count, *src.shape[1:]), weights.dtype)
    for tap in range(counts.max()):
        term = src.take(first - origin + tap, 0, mode="clip") * weights[:, tap, None, None]
        term[counts <= tap] = 0
        total += term
    return to_levels(total, bits) if src.dtype == UINT8 else total


def resize(
    src: Array,
    out: Array,
    rows: Axis,
    columns: Axis,
    filter_number: int,
    antialias: bool,
    origin: tuple[int, int],
    table: Array | None,
) -> None:
    filter = list(RADII)[filter_number]
    for axis, start, held in zip((rows, columns), origin, src.shape, strict=False):
        if axis.length < 1 or not all(abs(number) <= LARGEST for number in axis):
            raise ValueError("an axis has a number that is out of range")
        low, high = source_span(axis, filter, antialias)
        if low < start or high > start + held:
            raise ValueError("the source lacks pixels that the output reads")
    top, bottom = source_span(rows, filter, antialias)
    by_column = np.ascontiguousarray(src[top - origin[0] : bottom - origin[0]].swapaxes(0, 1))
    with np.errstate(all="ignore"):
        narrow = _resize_rows(by_column, columns, filter, antialias, origin[1])
        by_row = np.ascontiguousarray(narrow.swapaxes(0, 1))
        copy(_resize_rows(by_row, rows, filter, antialias, top), out, table)
