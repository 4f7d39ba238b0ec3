"""The pyramid in NumPy. Floats are added in the order of c/resample/pyramid_row.h."""

from __future__ import annotations

import numpy as np

from dataflow.core.arrays import Array
from dataflow.kernels.pixels import UINT8


def _halve_rows(values: Array, fill: Array | None) -> Array:
    length = len(values)
    padded = values.take(np.arange(-2, length + 2), 0, mode="clip")
    if fill is not None:
        padded[:2] = padded[-2:] = fill
    a, b, c, d, e = (padded[k + 1 - length % 2 : k + length : 2] for k in range(5))
    sums: Array = a + e + (b + d) * 4 + c * 6
    return sums


def pyramid_down(src: Array, out: Array, fill: Array | None) -> None:
    if out.shape[:2] != ((src.shape[0] + 1) // 2, (src.shape[1] + 1) // 2):
        raise ValueError("the output must be half the source's size, rounded up")
    wide = np.uint16 if src.dtype == UINT8 else np.float32
    with np.errstate(all="ignore"):
        columns = _halve_rows(src.astype(wide), fill).swapaxes(0, 1)
        sums = _halve_rows(columns, None if fill is None else fill.astype(wide) * 16).swapaxes(0, 1)
        out[...] = sums >> 8 if src.dtype == UINT8 else sums * np.float32(1 / 256)
