"""Checks of the arrays that resampling kernels take, and the pixel that fills a border."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.geometry import Fill
from dataflow.errors import OpError

UINT8 = np.dtype(np.uint8)
FLOAT32 = np.dtype(np.float32)


def check_output(src: Array, out: Array, table: Array | None) -> None:
    """Refuse an `out` that cannot hold `src`'s pixels, mapped through `table` if there is one."""
    if src.ndim != 3 or out.ndim != 3 or src.shape[2] != out.shape[2]:
        raise ValueError(f"expected images with equal channels, not {src.shape} and {out.shape}")
    if table is None:
        if src.dtype != out.dtype:
            raise ValueError(f"cannot write {src.dtype} pixels to a {out.dtype} array")
    elif src.dtype != UINT8 or table.dtype != out.dtype or table.shape != (src.shape[2], 256):
        raise ValueError(
            f"a {table.dtype} table of shape {table.shape} cannot map {src.shape[2]} "
            f"{src.dtype} channels to {out.dtype}"
        )


def check_interpolable(src: Array) -> None:
    """Refuse a dtype that the kernels cannot interpolate."""
    if src.dtype != UINT8 and src.dtype != FLOAT32:
        raise OpError(
            f"the image is {src.dtype}, and only uint8 and float32 can be interpolated",
            "convert the image to one of those first",
        )


def fill_pixel(fill: Fill | Array, src: Array) -> Array:
    """`fill`, a number or one for each channel, as a (1, 1, C) image of `src`'s dtype."""
    values = fill.tolist() if isinstance(fill, np.ndarray | np.generic) else fill
    key = (values,) if isinstance(values, int | float) else tuple(values)
    return _pixel(key, src.dtype, src.shape[2])


@functools.lru_cache(maxsize=256)
def _pixel(values: tuple[float, ...], dtype: np.dtype[Any], channels: int) -> Array:
    if len(values) not in (1, channels):
        raise OpError(
            f"the fill has {len(values)} values, but the image has {channels} channels",
            "give one number, or one for each channel",
        )
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        whole = (v if isinstance(v, int) else (v + 0.5) // 1 for v in values)
        values = tuple(min(max(int(v), limits.min), limits.max) for v in whole)
    pixel = np.empty((1, 1, channels), dtype)
    # Adding zero turns -0.0 into 0.0, which the cache cannot tell apart.
    pixel[0, 0] = [value + 0 for value in values]
    pixel.flags.writeable = False
    return pixel
