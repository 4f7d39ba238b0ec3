"""Draws the windows of a random resized crop for many images in one call."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.rng import Keys
from dataflow.kernels import native

_MOST_ATTEMPTS = 16  # A window that needs more is left to the op, which knows when to give up.


def draw_windows(
    keys: Keys,
    draw_id: int,
    sizes: Array,
    ranges: tuple[tuple[float, float], tuple[float, float]],
    attempts: int,
) -> tuple[Array, Iterable[int]]:
    """A top, left, height and width for each key, and the rows of those that are left to draw.

    `ranges` are those of the area's share and of the aspect ratio's logarithm.
    """
    windows = np.empty((len(keys), 4), np.int64)
    if (kernel := native.extension("resample")) is None:
        return windows, range(len(keys))
    attempts = min(attempts, _MOST_ATTEMPTS)
    return windows, kernel.draw_windows(keys, sizes, windows, draw_id, *ranges, attempts)
