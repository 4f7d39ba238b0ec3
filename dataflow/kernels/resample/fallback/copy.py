"""The copying kernels in NumPy, for installs without the C extension."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dataflow.core.arrays import Array


def copy(src: Array, out: Array, table: Array | None) -> None:
    if src.shape != out.shape:
        raise ValueError("the source and the output differ in shape")
    if table is None:
        out[...] = src
        return
    for channel, entries in enumerate(table):
        out[..., channel] = entries.take(src[..., channel])


def take(src: Array, out: Array, rows: Array, columns: Array, table: Array | None) -> None:
    for indices, length in zip((rows, columns), src.shape, strict=False):
        if indices.min() < 0 or indices.max() >= length:
            raise ValueError("an index lies outside the source")
    copy(src[rows][:, columns], out, table)


def copy_windows(
    sources: Sequence[Array],
    outs: Sequence[Array],
    windows: Array,
    fill: Array,
    table: Array | None,
) -> None:
    for src, out, (top, left, down, across) in zip(sources, outs, windows.tolist(), strict=True):
        if abs(down) != 1 or abs(across) != 1:
            raise ValueError("a window's steps must be 1 or -1")
        rows = top + down * np.arange(out.shape[0])
        columns = left + across * np.arange(out.shape[1])
        window = src.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        window[(rows < 0) | (rows >= src.shape[0])] = fill
        window[:, (columns < 0) | (columns >= src.shape[1])] = fill
        copy(window, out, table)
