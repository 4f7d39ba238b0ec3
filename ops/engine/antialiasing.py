"""Antialiasing for a merged bilinear warp that shrinks the image.

The wide kernel that this needs is applied in two parts: a low-pass filter along each axis of the
source, and then the warp's own bilinear (triangle) kernel.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.geometry import Affine, Region, Size, Warp
from dataflow.kernels.resample.soften import soften
from dataflow.ops.engine.samplers import Line, Resizer, Sampler, Warper

_MILD = 2  # Up to this shrink, three taps at each source pixel will do.


class FilteredWarper(Sampler):
    """Filters, then warps. `widen` is the shrink factor along the source's rows and columns."""

    def __init__(
        self,
        move: Warp,
        size: Size,
        widen: tuple[float, float],
        bounds: Sequence[tuple[Affine, Size]],
    ) -> None:
        self.size = size
        self.weights = _neighbour_weight(widen[0]), _neighbour_weight(widen[1])
        self.resizer: Resizer | None = None
        if max(widen) > _MILD:
            (height, rows), (width, columns) = map(_filter_line, size, widen)
            self.resizer = Resizer(rows, columns, ("bilinear", True))
            to_source = Affine(columns[1], 0, columns[2], 0, rows[1], rows[2])
            bounds = [*bounds, (move.to_input, size)]  # The last values may lie past the edge.
            move = move._replace(to_input=to_source.inverse() @ move.to_input)
            size = Size(height, width)
        self.warper = Warper(move, size, bounds=bounds)

    def needs(self, region: Region) -> Region:
        top, left, height, width = read = self.warper.needs(region)
        if self.resizer is not None:
            return self.resizer.needs(read)
        bottom, right = min(top + height + 1, self.size[0]), min(left + width + 1, self.size[1])
        top, left = max(top - 1, 0), max(left - 1, 0)
        return top, left, bottom - top, right - left

    def _run(
        self, src: Array, origin: tuple[int, int], out: Array, region: Region, table: Array | None
    ) -> None:
        if self.resizer is None:
            soften(src, filtered := np.empty(src.shape, src.dtype), *self.weights)
        else:
            read = self.warper.needs(region)
            filtered = np.empty((*read[2:], src.shape[2]), src.dtype)
            self.resizer.render(src, origin, filtered, read, None)
            origin = read[:2]
        self.warper.render(filtered, origin, out, region, table)


def _neighbour_weight(widen: float) -> float:
    """The outer weight of a 3-tap filter that makes the bilinear kernel `widen` times as wide."""
    return min(max(0, widen * widen - 1) / 8, 0.25)


def _filter_line(length: int, widen: float) -> tuple[int, Line]:
    """The length of one filtered axis, about two values for each `widen` pixels, and its `Line`."""
    if widen <= _MILD:
        weight = _neighbour_weight(widen)
        return length, (length, 1.0, 0.0, (1 - 2 * weight) / (1 - 3 * weight))
    # A whole stride keeps the taps symmetric, so that they shift nothing.
    stride = round(widen / 2)
    # The warp's triangle is `stride` wide, and the squares of the two widths add up.
    square = widen * widen - stride * stride
    # Five whole taps of radius r spread as far as a triangle whose width has that square.
    radius = (108 - 6 * square) / (60 - 5 * square) if stride == 1 else math.sqrt(square)
    return -(-length // stride), (length, stride, (stride - 1) / 2, radius)
