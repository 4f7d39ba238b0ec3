"""Warping in NumPy. Every step rounds as c/resample/points.c and sample.c do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from dataflow.core.arrays import Array
from dataflow.kernels.pixels import UINT8
from dataflow.kernels.resample.fallback.copy import copy
from dataflow.kernels.resample.fallback.resize import to_levels

Pair: TypeAlias = tuple[int, int]
# The matrix that maps an output's (x, y, 1) into an image, and that image's size.
Canvas: TypeAlias = tuple[Sequence[float], Pair]

NEAREST, BILINEAR, BICUBIC = range(3)
FRACTION_BITS, SAMPLE_BITS, DROPPED_BITS = 24, 14, 8
ONE, HALF_PIXEL, LONGEST_SIDE = 1 << SAMPLE_BITS, 1 << FRACTION_BITS - 1, 1 << 26


def _fixed(positions: Array, length: int) -> Array:
    """Positions in fixed point, clamped to just outside an axis of `length` pixels."""
    inside = np.fmin(np.fmax(positions, -2.0), length + 1.0)
    fixed: Array = np.rint(inside * (1 << FRACTION_BITS)).astype(np.int64)
    return fixed


def _locate(canvas: Canvas, start: Pair, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The fixed-point (y, x) in the canvas of each output pixel."""
    m, (height, width) = canvas
    if not all(abs(entry) <= 1e100 for entry in m):
        raise ValueError("the warp's matrix is not finite")
    if max(height, width, *map(abs, start)) > LONGEST_SIDE or min(height, width) < 1:
        raise ValueError("a size or an offset of the warp is out of range")
    y = np.arange(start[0], start[0] + shape[0], dtype=np.float64)[:, None]
    x = np.arange(start[1], start[1] + shape[1], dtype=np.float64)
    across, down, w = (m[k] * x + (m[k + 1] * y + m[k + 2]) for k in (0, 3, 6))
    return _fixed(down * (1.0 / w), height), _fixed(across * (1.0 / w), width)


def _nearest(fixed: Array) -> Array:
    return np.asarray((fixed + HALF_PIXEL) >> FRACTION_BITS)


def _real(fraction: Array) -> Array:
    return fraction.astype(np.float32) * np.float32(2.0**-FRACTION_BITS)


def _bilinear(patch: list[list[Array]], fy: Array, fx: Array) -> Array:
    (a, b), (c, d) = patch
    if a.dtype != UINT8:
        upper, lower = a + (b - a) * _real(fx), c + (d - c) * _real(fx)
        result: Array = upper + (lower - upper) * _real(fy)
        return result
    right, down = fx >> FRACTION_BITS - SAMPLE_BITS, fy >> FRACTION_BITS - SAMPLE_BITS
    both = (right * down + ONE // 2) >> SAMPLE_BITS
    total = a * (ONE - right - down + both) + b * (right - both) + c * (down - both) + d * both
    return to_levels(total, SAMPLE_BITS)


def _cubic_weights(fraction: Array, fixed: bool) -> list[Array]:
    d = _real(fraction)
    weights = [d * (d * (2 - d) - 1), d * d * (d - 2) + 1, d * (d * (1 - d) + 1), d * d * (d - 1)]
    if fixed:
        weights = [np.rint(weight * ONE).astype(np.int32) for weight in weights]
        weights[1] = ONE - weights[0] - weights[2] - weights[3]
    return weights


def _dot(values: list[Array], weights: list[Array]) -> Array:
    total = np.zeros(values[0].shape, weights[0].dtype)
    for value, weight in zip(values, weights, strict=True):
        total += value * weight
    return total


def _bicubic(patch: list[list[Array]], fy: Array, fx: Array) -> Array:
    fixed = patch[0][0].dtype == UINT8
    across, down = _cubic_weights(fx, fixed), _cubic_weights(fy, fixed)
    rows = [_dot(row, across) for row in patch]
    if not fixed:
        return _dot(rows, down)
    total = _dot([row >> DROPPED_BITS for row in rows], down)
    return to_levels(total, 2 * SAMPLE_BITS - DROPPED_BITS)


def _sample(src: Array, ys: Array, xs: Array, interpolation: int) -> Array:
    height, width, channels = src.shape
    pixels = src.reshape(-1, channels)

    def at(y: Array, x: Array) -> Array:
        return np.asarray(pixels.take(y.clip(0, height - 1) * width + x.clip(0, width - 1), 0))

    if interpolation == NEAREST:
        return at(_nearest(ys), _nearest(xs))
    taps = range(2) if interpolation == BILINEAR else range(-1, 3)
    y, x = ys >> FRACTION_BITS, xs >> FRACTION_BITS
    fy, fx = ((p[..., None] & (1 << FRACTION_BITS) - 1).astype(np.int32) for p in (ys, xs))
    patch = [[at(y + row, x + column) for column in taps] for row in taps]
    return (_bilinear if interpolation == BILINEAR else _bicubic)(patch, fy, fx)


def warp(
    src: Array,
    out: Array,
    canvases: tuple[Canvas, ...],
    interpolation: int,
    fill: Array | None,
    origin: Pair,
    start: Pair,
    table: Array | None,
) -> None:
    with np.errstate(all="ignore"):
        points = [_locate(canvas, start, out.shape) for canvas in canvases]
        ys, xs = (p - (int(o) << FRACTION_BITS) for p, o in zip(points[0], origin, strict=True))
        result = _sample(src, ys, xs, interpolation)
    if fill is not None:
        for (_, (height, width)), (ys, xs) in zip(canvases, points, strict=True):
            y, x = _nearest(ys), _nearest(xs)
            result[(y < 0) | (y >= height) | (x < 0) | (x >= width)] = fill[0]
    copy(result, out, table)


def remap(src: Array, out: Array, ys: Array, xs: Array, interpolation: int) -> None:
    with np.errstate(all="ignore"):
        rows = _fixed(ys.astype(np.float64), src.shape[0])
        columns = _fixed(xs.astype(np.float64), src.shape[1])
        out[...] = _sample(src, rows, columns, interpolation)
