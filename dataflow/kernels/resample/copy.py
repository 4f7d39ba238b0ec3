"""Moves pixels between arrays of any strides, through a lookup table if one is given.

Arrays are (H, W, C) views. A mirrored `out` flips the image and a transposed one changes its
layout. `table` is a C-contiguous (C, 256) array of `out`'s dtype that maps uint8 values.
The source and the output must not overlap. The copies past the cache have none of these limits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.geometry import Fill
from dataflow.kernels import native
from dataflow.kernels.pixels import check_output, fill_pixel
from dataflow.kernels.resample.fallback import copy as fallback

_STREAMED_BYTES = 1 << 17


def copy_module(src: Array) -> Any:
    """The C module, or else the fallback. Python objects always go through NumPy, which counts
    their references."""
    return fallback if src.dtype.hasobject else native.extension("resample") or fallback


def copy(src: Array, out: Array, table: Array | None = None) -> None:
    """Write `src` to `out`, which has its shape. Without a table, any dtype will do."""
    check_output(src, out, table)
    if src.size or out.size:
        copy_module(src).copy(src, out, table)


def copy_past_cache(src: Array, out: Array) -> None:
    """`out[...] = src`, for arrays of any one shape and dtype, when `out` is not read soon."""
    if streams(src, out):
        stream_all([(src, out)])
    else:
        out[...] = src


def streams(src: Array, out: Array) -> bool:
    """Whether a copy is large, and one that `stream_all` can make."""
    if src.nbytes < _STREAMED_BYTES or type(src) is not np.ndarray:
        return False
    return src.flags.c_contiguous and out.flags.c_contiguous and copy_module(src) is not fallback


def stream_all(pairs: list[tuple[Array, Array]]) -> None:
    """Copy each source to its output, past the processor's cache and without the GIL."""
    native.extension("resample").stream(pairs)


def copy_windows(
    sources: Sequence[Array],
    outs: Sequence[Array],
    windows: Array,
    fill: Fill,
    table: Array | None = None,
) -> None:
    """Pad, crop and flip many images of one dtype and channel count in one call.

    Each row of `windows` is (top, left, row step, column step), with steps of 1 or -1.
    `out[y, x]` is `src[top + y * row_step, left + x * column_step]`, or `fill` outside `src`.
    """
    windows = np.ascontiguousarray(windows, np.int64)
    if len(sources) != len(outs) or windows.shape != (len(sources), 4):
        raise ValueError("expected one output and one window of four numbers for each source")
    if len(sources):
        first = sources[0]
        check_output(first, outs[0], table)
        copy_module(first).copy_windows(sources, outs, windows, fill_pixel(fill, first), table)
