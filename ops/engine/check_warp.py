"""Checks what an op's `warp` gives, which may be a user's, before any kernel sees it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from dataflow.core import checks
from dataflow.core.geometry import Affine, Move, Orientation, Remap, Resample, Size, Warp, Window
from dataflow.errors import ArgumentError, ArgumentTypeError, OpError
from dataflow.ops import arguments


class MovePair(NamedTuple):
    """Two moves in turn, where one matrix would not give the same pixels: a crop and a resize."""

    first: Window | Resample
    second: Window | Resample

    def output(self, size: Size) -> Size:
        return self.second.output(self.first.output(size))

    def matrix(self, size: Size) -> Affine:
        return self.first.matrix(size) @ self.second.matrix(self.first.output(size))


def check_warp(move: Any, size: Size) -> Move | MovePair:
    """`move`, checked and normalised for an input of `size`. A mere crop becomes a `Window`."""
    if isinstance(move, (MovePair, Window, Orientation, Resample, Remap)):
        return move
    if not isinstance(move, Warp):
        raise OpError(
            f"its warp must give a Warp, but gave {type(move).__name__}",
            "return Warp(to_input, size)",
        )
    matrix, (height, width), fill = _matrix(move.to_input), move.size, move.fill
    try:
        output = Size(arguments.side("its height", height), arguments.side("its width", width))
        checks.one_of("its interpolation", move.interpolation, ("nearest", "bilinear", "bicubic"))
        checks.one_of("its border", move.border, ("constant", "replicate"))
        fill = fill if type(fill) in (int, float) else arguments.fill("its fill", fill)
    except (ArgumentError, ArgumentTypeError) as error:
        raise OpError(error.reason) from None
    if matrix.x0 % 1 == matrix.y0 % 1 == 0 and matrix == Affine.translation(matrix.x0, matrix.y0):
        window = Window(int(matrix.y0), int(matrix.x0), *output)
        if window.inside(size):
            return window
    return Warp(matrix, output, move.interpolation, move.border, fill, move.zoom)


def _matrix(given: Any) -> Affine:
    if not isinstance(given, Affine):
        if np.shape(given) != (3, 3):
            raise OpError(f"its matrix must be an Affine or 3x3 numbers, not {given!r}")
        given = np.ravel(given)
    matrix = Affine._make(map(float, given))
    if not math.hypot(*matrix) <= 1e100:
        raise OpError(f"its matrix must be finite, not {tuple(matrix)}")
    return matrix
