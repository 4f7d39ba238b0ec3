"""The three-tap blur in NumPy, with the arithmetic of c/resample/soften.h."""

from __future__ import annotations

import numpy as np

from dataflow.core.arrays import Array
from dataflow.kernels.pixels import UINT8


def _neighbours(values: Array, axis: int) -> tuple[Array, Array]:
    indices = np.arange(values.shape[axis])
    return values.take(indices - 1, axis, mode="clip"), values.take(indices + 1, axis, mode="clip")


def _blur_axis(values: Array, axis: int, weight: float) -> Array:
    before, after = _neighbours(values, axis)
    mixed: Array = values * np.float32(1 - 2 * weight) + (before + after) * np.float32(weight)
    return mixed


def soften(src: Array, out: Array, down: int, across: int) -> None:
    if src.dtype != UINT8:
        with np.errstate(all="ignore"):
            out[...] = _blur_axis(_blur_axis(src, 0, down / 256), 1, across / 256)
        return
    sums = (_blur_axis(src.astype(np.float32), 0, down / 256) * 256).astype(np.int32)
    left, right = _neighbours(sums * across >> 8, 1)
    out[...] = (sums - (sums * across >> 7) + left + right + 128) >> 8
