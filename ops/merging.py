"""Merges interpolating steps into one sampling. This is the one rewrite that changes pixels."""

from __future__ import annotations

from typing import TypeAlias, TypeGuard

from dataflow.ops.sampling import Resizer, Sampler, Warper
from dataflow.warp import Affine, Bend, Fill, Move, Size, Stretch, Turn, Warp, Window

# Each move since the first interpolating one, with the size of its input.
History: TypeAlias = list[tuple[Move, Size]]

_WITHIN_THE_IMAGE = ("half_pixel", "pytorch_half_pixel", "align_corners")


def may_merge(move: Move) -> bool:
    """Whether a matrix and a plain sampling can stand for `move`."""
    if isinstance(move, Window | Turn | Bend):
        return not isinstance(move, Bend)
    if move.interpolation not in ("bilinear", "nearest"):
        return False
    if isinstance(move, Warp):
        return move.border == "constant"
    return move.coordinates in _WITHIN_THE_IMAGE and move.nearest_mode == "round_prefer_ceil"


def merged(history: History) -> Sampler | None:
    """One sampler for the whole history, or None if its steps must stay apart."""
    interpolations, fills = set(), set()
    shrunk = smoothed = False
    for move, size in history:
        if not may_merge(move):
            return None
        if _fills(move, size):
            fills.add(move.fill)
        if isinstance(move, Stretch | Warp):
            interpolations.add(move.interpolation)
            zoom = _zoom(move, size)
            if shrunk and max(zoom) > 1:
                return None  # The user asked to lose that detail.
            if smoothed and isinstance(move, Warp):
                return None  # Warping the large image instead is slower, and blurs across axes.
            shrunk = shrunk or min(zoom) < 1
            smoothed = smoothed or (min(zoom) < 1 and _antialiases(move))
    if len(interpolations) > 1 or len(fills) > 1:
        return None
    return _sampler(history, interpolations.pop(), fills.pop() if fills else None)


def _antialiases(move: Stretch | Warp) -> bool:
    return isinstance(move, Stretch) and move.antialias and move.interpolation != "nearest"


def _zoom(move: Stretch | Warp, size: Size) -> tuple[float, float]:
    if isinstance(move, Warp):
        return move.zoom
    return move.size[0] / size.height, move.size[1] / size.width


def _widening(history: History) -> tuple[float, float]:
    """How much the antialiased steps shrink, along the output's rows and columns."""
    down = across = 1.0
    for move, size in history:
        if isinstance(move, Stretch) and _antialiases(move):
            down *= max(1.0, move.shrink(0, size.height))
            across *= max(1.0, move.shrink(1, size.width))
        elif isinstance(move, Turn) and move.transpose:
            down, across = across, down
    return down, across


def _sampler(history: History, interpolation: str, fill: Fill | None) -> Sampler:
    matrix, bounds = Affine(), []
    for index, (move, size) in reversed(list(enumerate(history))):
        assert not isinstance(move, Bend)
        matrix = move.matrix(size) @ matrix
        if index and _fills(move, size):  # The kernel minds the source's own edges.
            bounds.append((matrix, size))
    (_, source), (last, size) = history[0], history[-1]
    widen = _widening(history)
    if fill is None and interpolation != "nearest" and matrix.xy == matrix.yx == 0:
        rows = source.height, matrix.yy, matrix.y0, min(widen[0], abs(matrix.yy))
        columns = source.width, matrix.xx, matrix.x0, min(widen[1], abs(matrix.xx))
        return Resizer(rows, columns, (interpolation, True))
    border = "replicate" if fill is None else "constant"
    move = Warp(matrix, last.output(size), interpolation, border, fill or 0)
    return Warper(move, source, widen, bounds)


def _fills(move: Move, size: Size) -> TypeGuard[Warp | Window]:
    return isinstance(move, Warp) or (isinstance(move, Window) and not move.inside(size))
