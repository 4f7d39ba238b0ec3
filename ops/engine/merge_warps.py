"""Merges interpolations into one sampling. This is the one rewrite that changes pixels."""

from __future__ import annotations

import math
from functools import reduce
from operator import matmul
from typing import TypeAlias, TypeGuard

from dataflow.core.geometry import Affine, Move, Orientation, Remap, Resample, Size, Warp, Window
from dataflow.ops.engine.antialiasing import FilteredWarper
from dataflow.ops.engine.samplers import Resizer, Sampler, Warper

# Each move since the first interpolating one, with the size of its input.
History: TypeAlias = list[tuple[Move, Size]]

MERGED_FILTERS = ("bilinear", "nearest")
_WITHIN_THE_IMAGE = ("half_pixel", "pytorch_half_pixel", "align_corners")
# Up to this cosine between its sides, a footprint counts as lying along the source's axes.
_UPRIGHT = 0.25


def may_merge(move: Move) -> bool:
    """Whether a matrix and a plain sampling can stand for `move`."""
    if isinstance(move, Window | Orientation | Remap):
        return not isinstance(move, Remap)
    if move.interpolation not in MERGED_FILTERS:
        return False
    if isinstance(move, Warp):
        return move.border == "constant"
    return move.coordinates in _WITHIN_THE_IMAGE and move.nearest_mode == "round_prefer_ceil"


def can_merge(history: History) -> bool:
    """Whether one sampling can stand for the whole history."""
    interpolations, fills = set(), set()
    shrunk = False
    for move, size in history:
        if not may_merge(move):
            return False
        if _fills(move, size):
            fills.add(move.fill)
        if isinstance(move, Resample | Warp):
            interpolations.add(move.interpolation)
            zoom = _zoom(move, size)
            if shrunk and max(zoom) > 1:
                return False  # A shrink before an enlargement is meant to lose detail.
            shrunk = shrunk or min(zoom) < 1
    if len(interpolations) > 1 or len(fills) > 1:
        return False
    perspective = shrunk and any(_has_perspective(move) for move, _ in history)
    return not (perspective and any(_antialiases(move, size) for move, size in history))


def merge(history: History) -> Sampler:
    """The one sampler for a history that `can_merge`."""
    matrices = [move.matrix(size) for move, size in history if not isinstance(move, Remap)]
    matrix, bounds, fill = Affine(), [], None
    interpolation = "bilinear"
    for index in reversed(range(len(history))):
        (move, size), matrix = history[index], matrices[index] @ matrix
        if isinstance(move, Resample | Warp):
            interpolation = move.interpolation
        if _fills(move, size):
            fill = move.fill
            if index:  # The kernel itself fills outside the source.
                bounds.append((matrix, size))
    (_, source), (last, size) = history[0], history[-1]
    if fill is None and interpolation != "nearest" and matrix.xy == matrix.yx == 0:
        down, across = _widening(history)
        rows = source.height, matrix.yy, matrix.y0, min(down, abs(matrix.yy))
        columns = source.width, matrix.xx, matrix.x0, min(across, abs(matrix.xx))
        return Resizer(rows, columns, (interpolation, True))
    border = "replicate" if fill is None else "constant"
    warp = Warp(matrix, last.output(size), interpolation, border, fill or 0)
    shrinks = [index for index, (move, size) in enumerate(history) if _antialiases(move, size)]
    if not shrinks:
        return Warper(warp, source, bounds=bounds)
    # What a pixel of the last antialiased shrink covers in the source.
    xx, xy, _, yx, yy, *_ = reduce(matmul, matrices[: shrinks[-1] + 1])
    down, across = math.hypot(yx, yy), math.hypot(xx, xy)
    slanted = abs(xx * yx + xy * yy) > _UPRIGHT * down * across
    if slanted and not any(isinstance(move, Warp) for move, _ in history[shrinks[0] :]):
        # Slower, but a filter along the source's axes would blur the direction that is not shrunk.
        return Warper(warp, source, _widening(history), bounds)
    return FilteredWarper(warp, source, (down, across), bounds)


def _has_perspective(move: Move) -> bool:
    """With perspective, no single width of the antialiasing kernel suits the whole source."""
    return isinstance(move, Warp) and move.to_input[6:] != (0, 0, 1)


def _antialiases(move: Move, size: Size) -> TypeGuard[Resample]:
    """Whether `move` is an antialiased shrink."""
    if not isinstance(move, Resample) or move.interpolation == "nearest":
        return False
    return move.antialias and min(_zoom(move, size)) < 1


def _zoom(move: Resample | Warp, size: Size) -> tuple[float, float]:
    if isinstance(move, Warp):
        return move.zoom
    return move.size[0] / size.height, move.size[1] / size.width


def _widening(history: History) -> tuple[float, float]:
    """How much the antialiased resizes shrink, along the output's rows and columns."""
    down = across = 1.0
    for move, size in history:
        if _antialiases(move, size):
            down *= max(1.0, move.shrink(0, size.height))
            across *= max(1.0, move.shrink(1, size.width))
        elif isinstance(move, Orientation) and move.transpose:
            down, across = across, down
    return down, across


def _fills(move: Move, size: Size) -> TypeGuard[Warp | Window]:
    return isinstance(move, Warp) or (isinstance(move, Window) and not move.inside(size))
