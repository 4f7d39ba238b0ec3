"""COCO's polygons and run lengths as masks, pixel for pixel as its own tools draw them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from dataflow.core.arrays import Array

_FINE = 5  # Outlines are traced on a grid with this many steps to a pixel.
_LONGEST_OUTLINE = 2_000_000  # Pixels.


def draw(segmentation: Any, mask: Array) -> None:
    """Set an object's pixels in `mask`. Raises `ValueError`, `TypeError` or `KeyError`."""
    if isinstance(segmentation, dict):
        if tuple(segmentation["size"]) != mask.shape:
            raise ValueError(f"its size is {segmentation['size']}, not {list(mask.shape)}")
        _fill(mask, _runs(segmentation, mask.size))
        return
    for points in _polygons(segmentation):
        columns, rows = _crossings(points, *mask.shape)
        if len(columns):
            part = mask[:, columns.min() : columns.max() + 1]
            edges = np.sort((columns - columns.min()) * len(mask) + rows)
            _fill(part, np.diff(edges, prepend=0, append=part.size))


def extreme_points(segmentation: Any) -> Array:
    """Rows of x and y, whose bounds are the object's."""
    if not isinstance(segmentation, dict):
        return np.concatenate([np.empty((0, 2)), *_polygons(segmentation)])
    height, width = map(int, segmentation["size"])
    runs = _runs(segmentation, height * width)
    ends, lengths = np.cumsum(runs)[1::2], runs[1::2]
    ends, lengths = ends[lengths > 0], lengths[lengths > 0]
    (left, top), (right, bottom) = np.divmod(ends - lengths, height), np.divmod(ends - 1, height)
    wraps = left < right  # Such a run ends one column and starts another.
    top, bottom = np.where(wraps, 0, top), np.where(wraps, height - 1, bottom)
    return np.column_stack([np.append(left, right + 1), np.append(top, bottom + 1)])


def _runs(segmentation: dict[str, Any], pixels: int) -> Array:
    counts = segmentation["counts"]
    runs = np.array(_unpack_runs(counts) if isinstance(counts, str) else counts, np.int64)
    if runs.ndim != 1 or (runs < 0).any() or sum(runs.tolist()) != pixels:
        raise ValueError("its runs do not add up to the image")
    return runs


def _polygons(segmentation: Any) -> Iterator[Array]:
    """Each as rows of x and y. A single one may lack its list, and come as numbers or as pairs."""
    if not segmentation:
        return
    bare = not isinstance(segmentation[0], list)
    pairs = not bare and all(len(p) == 2 and not isinstance(p[0], list) for p in segmentation)
    for polygon in [segmentation] if bare or pairs else segmentation:
        numbers = np.array(polygon, np.float64).ravel()
        yield numbers[: len(numbers) // 2 * 2].reshape(-1, 2)  # pycocotools drops an odd one too.


def _fill(mask: Array, runs: Array) -> None:
    """Set the pixels of run lengths, which go down the columns and alternate outside and inside."""
    inside = (np.arange(len(runs)) % 2).astype(np.uint8)
    mask |= np.repeat(inside, runs).reshape(mask.shape[::-1]).T


def _unpack_runs(text: str) -> list[int]:
    """The run lengths of COCO's compressed text.

    Each number is signed, with five bits in each character. From the fourth on, a number is the
    difference from the run two before it.
    """
    runs: list[int] = []
    value = shift = 0
    for code in text.encode():
        bits = code - 48
        value |= (bits & 31) << shift
        shift += 5
        if shift > 60:
            raise ValueError("its counts are damaged")
        if not bits & 32:
            value -= (1 << shift) if bits & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _crossings(points: Array, height: int, width: int) -> tuple[Array, Array]:
    """The column and the row of each point where the outline crosses a column's middle."""
    if not np.abs(np.diff(points, axis=0, prepend=0)).sum() <= _LONGEST_OUTLINE:
        raise ValueError(f"a polygon is not finite, or over {_LONGEST_OUTLINE:,} pixels long")
    starts = (points * _FINE + 0.5).astype(np.int64)
    moves = np.roll(starts, -1, axis=0) - starts
    steps = np.abs(moves).max(axis=1)
    # An edge is measured from its lower end along its longer axis, whichever way it runs.
    backwards = np.where(np.abs(moves[:, 0]) == steps, moves[:, 0], moves[:, 1]) < 0
    anchors = starts + moves * backwards[:, None]
    slopes = np.where(backwards[:, None], -moves, moves) / np.maximum(steps, 1)[:, None]
    edge = np.repeat(np.arange(len(steps)), steps + 1)
    along = np.arange(len(edge)) - (np.cumsum(steps + 1) - steps - 1)[edge]
    along = np.where(backwards[edge], steps[edge] - along, along)
    x, y = ((anchors[edge, a] + slopes[edge, a] * along + 0.5).astype(np.int64) for a in (0, 1))
    columns, rest = np.divmod(np.minimum(x[1:], x[:-1]), _FINE)
    crossed = (x[1:] != x[:-1]) & (rest == _FINE // 2) & (columns >= 0) & (columns < width)
    rows = (np.minimum(y[1:], y[:-1])[crossed] + _FINE // 2) // _FINE
    return columns[crossed], rows.clip(0, height)
