"""Samples an image through a 3x3 matrix, or through coordinate maps.

A matrix is nine numbers, row by row, that map an output's (x, y, 1) to the input's (x, y, w).
Pixel centres lie on whole numbers. Pairs are (y, x), and arrays and tables are as in `copy`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.geometry import Fill, Region
from dataflow.errors import OpError
from dataflow.kernels import native
from dataflow.kernels.pixels import check_interpolable, check_output, fill_pixel
from dataflow.kernels.resample.fallback import warp as fallback
from dataflow.kernels.resample.fallback.warp import BICUBIC, BILINEAR, NEAREST, Canvas, Pair
from dataflow.kernels.resample.resize import Axis, resize, source_span

_NUMBERS = {"nearest": NEAREST, "bilinear": BILINEAR, "bicubic": BICUBIC}
# How far from a position each interpolation reads, with a little for rounding.
_REACH = {"nearest": 0.501, "bilinear": 1.001, "bicubic": 2.001}
_MAX_SAMPLES = 2**31


def _sampler(src: Array, out: Array, interpolation: str, table: Array | None) -> Any:
    """Check the arrays, and return the module that samples them: the C one or the fallback."""
    check_output(src, out, table)
    if interpolation != "nearest":
        check_interpolable(src)
    return fallback if src.dtype.hasobject else native.extension("resample") or fallback


def warp(
    src: Array,
    out: Array,
    matrix: Sequence[float],
    interpolation: str,
    *,
    fill: Fill | None,
    size: Pair | None = None,
    origin: Pair = (0, 0),
    start: Pair = (0, 0),
    widen: tuple[float, float] = (1.0, 1.0),
    bounds: Sequence[Canvas] = (),
    table: Array | None = None,
) -> None:
    """Write to `out` the window of the warped image that begins at `start`.

    A window has the same bytes as that part of the whole warped image.

    An output that falls outside the source, or outside a (matrix, size) of `bounds`, gets `fill`.
    With None, the source's edge is repeated instead. `src` may be only the part at `origin` of a
    source of `size`, if it holds the `source_region`. `widen` antialiases a shrink by those
    factors along the output's axes. "nearest" ignores it, and takes any dtype.
    """
    module = _sampler(src, out, interpolation, table)
    pixel = None if fill is None else fill_pixel(fill, src)
    size = size or (src.shape[0], src.shape[1])
    canvases = ((matrix, size), *bounds)
    if not _antialiases(interpolation, widen):
        module.warp(src, out, canvases, _NUMBERS[interpolation], pixel, origin, start, table)
        return
    # Sample on a grid as fine as the source, and shrink that. The fill is put in afterwards, so
    # that none of it bleeds into pixels at the edge of the output.
    out_size = out.shape[0], out.shape[1]
    fine_matrix, fine_start, fine_size, axes = _fine_grid(matrix, start, out_size, widen)
    fine = np.empty((*fine_size, src.shape[2]), src.dtype)
    warp(
        src, fine, fine_matrix, interpolation, fill=None, size=size, origin=origin, start=fine_start
    )
    if pixel is None:
        resize(fine, out, *axes, "bilinear", True, origin=fine_start, table=table)
        return
    shrunk = np.empty(out.shape, src.dtype)
    resize(fine, shrunk, *axes, "bilinear", True, origin=fine_start)
    in_place = (1, 0, -start[1], 0, 1, -start[0], 0, 0, 1), out_size
    module.warp(shrunk, out, (in_place, *canvases), NEAREST, pixel, (0, 0), start, table)


def _antialiases(interpolation: str, widen: tuple[float, float]) -> bool:
    return interpolation != "nearest" and (widen[0] > 1.0 or widen[1] > 1.0)


def _fine_grid(
    m: Sequence[float], start: Pair, out_size: Pair, widen: tuple[float, float]
) -> tuple[Sequence[float], Pair, Pair, tuple[Axis, Axis]]:
    """A grid `widen` times as fine as the output: its matrix, its window, and how to shrink it."""
    fy, fx = max(widen[0], 1.0), max(widen[1], 1.0)
    if not (out_size[0] + 2) * fy * (out_size[1] + 2) * fx <= _MAX_SAMPLES:
        raise OpError(
            f"a warp that shrinks by {fy:g} and {fx:g} needs over {_MAX_SAMPLES} samples",
            "shrink the image in a step of its own, with CacheImage() after it",
        )
    # The grid is laid like a resize's source, and begins early enough that no tap is dropped.
    dy, dx = (fy - 1) / 2 + math.ceil(fy), (fx - 1) / 2 + math.ceil(fx)
    rows = Axis(fallback.LONGEST_SIDE, fy, dy, fy, start[0], out_size[0])
    columns = Axis(fallback.LONGEST_SIDE, fx, dx, fx, start[1], out_size[1])
    top, bottom = source_span(rows, "bilinear", True)
    left, right = source_span(columns, "bilinear", True)
    matrix: list[float] = []
    for a, b, c in (m[0:3], m[3:6], m[6:9]):
        matrix += a / fx, b / fy, c - a / fx * dx - b / fy * dy
    return matrix, (top, left), (bottom - top, right - left), (rows, columns)


def source_region(
    matrix: Sequence[float],
    interpolation: str,
    size: Pair,
    start: Pair,
    out_size: Pair,
    widen: tuple[float, float] = (1.0, 1.0),
) -> Region:
    """The (top, left, height, width) of the source that `warp` may read. It is never empty."""
    if _antialiases(interpolation, widen):
        matrix, start, out_size, _ = _fine_grid(matrix, start, out_size, widen)
    a, b, c, d, e, f, g, h, i = matrix
    top, left = start
    bottom, right = top + out_size[0] - 1, left + out_size[1] - 1
    corners = (left, top), (right, top), (left, bottom), (right, bottom)
    ws = [g * x + (h * y + i) for x, y in corners]
    # The corners bound the rest unless the horizon comes near the window.
    near = 1e-6 * max(map(abs, ws))
    if not (min(ws) > near or max(ws) < -near):
        return 0, 0, size[0], size[1]
    xs = [(a * x + (b * y + c)) / w for (x, y), w in zip(corners, ws, strict=True)]
    ys = [(d * x + (e * y + f)) / w for (x, y), w in zip(corners, ws, strict=True)]
    top, height = _covering(ys, _REACH[interpolation], size[0])
    left, width = _covering(xs, _REACH[interpolation], size[1])
    return top, left, height, width


def _covering(positions: list[float], reach: float, length: int) -> tuple[int, int]:
    """The start and count of the pixels within `reach` of the positions' range."""
    if not math.isfinite(sum(positions)):
        return 0, length
    first = min(max(math.ceil(min(positions) - reach), 0), length - 1)
    final = min(max(math.floor(max(positions) + reach), 0), length - 1)
    return first, final - first + 1


def remap(src: Array, out: Array, ys: Array, xs: Array, interpolation: str = "bilinear") -> None:
    """Write to `out[y, x]` the sample at `(ys[y, x], xs[y, x])`, with the edge repeated."""
    module = _sampler(src, out, interpolation, None)
    ys, xs = (np.ascontiguousarray(np.broadcast_to(p, out.shape[:2]), np.float32) for p in (ys, xs))
    module.remap(src, out, ys, xs, _NUMBERS[interpolation])
