"""ElasticDistortion: a smooth random deformation."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY
from functools import cached_property

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.geometry import Positions, Remap, Size
from dataflow.core.rng import Rng
from dataflow.ops import fusion
from dataflow.ops.arguments import (
    LONGEST_SIDE,
    MOST_ROUNDS,
    at_least,
    between,
    checked,
    checked_op,
    optional,
)
from dataflow.ops.engine import samplers
from dataflow.ops.image import GeometricOp, ImageSpec

_check_grid = at_least(3, LONGEST_SIDE)


def _check_sigma(what: str, value: object) -> float:
    """The blur takes a round for each cell that it reaches."""
    return checks.number(what, checks.positive(what, value), 0, MOST_ROUNDS)


@checked_op
class ElasticDistortion(GeometricOp):
    """Deform the image by a coarse grid of random shifts, which is blurred and stretched over it.

    Args:
        grid_height: The grid's number of rows, at least 3.
        grid_width: Its number of columns. None uses `grid_height`.
        scale: The strength. A shift of 1 is the image's whole size.
        sigma: The standard deviation of the grid's Gaussian blur, in cells.
        iterations: How many times the grid is blurred.
        pin_edges: Hold the image's border still.
        normalize: Bring the grid to unit norm, so that every draw has the same strength.

    Example:
        >>> ops.ElasticDistortion(4, scale=0.1)(np.zeros((30, 60, 3), np.uint8)).shape
        (30, 60, 3)
    """

    _fusion_kind = fusion.LAZY._replace(interpolations=1)
    grid_height: int = checked(_check_grid)
    grid_width: int | None = checked(optional(_check_grid), default=None)
    _: KW_ONLY
    scale: float = checked(between(0), default=0.2)
    sigma: float = checked(_check_sigma, default=2.0)
    iterations: int = checked(at_least(1, MOST_ROUNDS), default=1)
    pin_edges: bool = checked(checks.flag, default=True)
    normalize: bool = checked(checks.flag, default=True)

    @cached_property
    def _weights(self) -> list[float]:
        radius = 2 * math.ceil(self.sigma)
        distances = (tap / self.sigma for tap in range(-radius, radius + 1))
        weights = [math.exp(-distance * distance / 2) for distance in distances]
        total = math.fsum(weights)
        return [weight / total for weight in weights]

    def _blurred_and_transposed(self, grids: Array) -> Array:
        length, blurred = grids.shape[1], np.zeros_like(grids)
        for tap, weight in enumerate(self._weights, -(len(self._weights) // 2)):
            blurred += weight * grids.take(np.arange(tap, tap + length), axis=1, mode="clip")
        return blurred.swapaxes(1, 2)

    def _pinned(self, grids: Array) -> Array:
        if self.pin_edges:
            grids[:, [0, -1]] = grids[:, :, [0, -1]] = 0
        return grids

    def infer(self, spec: ImageSpec) -> ImageSpec:
        samplers.check_dtype("bilinear", spec.dtype)
        return spec

    def draw(self, rng: Rng, size: Size) -> Array:
        """The vertical and the horizontal grid of shifts."""
        shape = 2, self.grid_height, self.grid_width or self.grid_height
        grids = self._pinned(rng.generator().random(shape) * 2 - 1)
        for _ in range(self.iterations):
            grids = self._pinned(self._blurred_and_transposed(self._blurred_and_transposed(grids)))
        if self.normalize:
            for grid in grids:
                grid /= math.sqrt(math.fsum((grid * grid).ravel().tolist())) or 1.0
        return grids * self.scale

    def warp(self, size: Size, params: Array) -> Remap:
        def to_input(ys: Array, xs: Array) -> Positions:
            down, across = (_interpolate_grid(grid, ys, xs, size) for grid in params)
            return ys - down * size.height, xs - across * size.width

        return Remap(to_input)


def _cells(positions: Array, length: int, nodes: int) -> tuple[Array, Array]:
    """The grid node before each position, and the share of the way to the next."""
    exact = np.clip(positions * (nodes - 1) / max(1, length - 1), 0, nodes - 1)
    before = np.minimum(exact.astype(np.intp), nodes - 2)[..., None]
    return before, exact[..., None] - before


def _interpolate_grid(grid: Array, ys: Array, xs: Array, size: Size) -> Array:
    """The grid's bilinear value at each position, with its corner nodes on the corner pixels."""
    row, share = _cells(ys, size.height, grid.shape[0])
    rows = grid[row[..., 0]] * (1 - share) + grid[row[..., 0] + 1] * share
    column, share = _cells(xs, size.width, grid.shape[1])
    left, right = (np.take_along_axis(rows, column + step, axis=-1) for step in (0, 1))
    values: Array = (left * (1 - share) + right * share)[..., 0]
    return values
