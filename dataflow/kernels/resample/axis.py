"""One axis of a resize: where its outputs lie in the source, and which pixels they read."""

from __future__ import annotations

import math
from typing import NamedTuple

# Each filter's radius in pixels, in the order of `Filter` in c/resample/taps.h.
RADII = {"bilinear": 1.0, "bicubic": 2.0, "lanczos": 3.0, "area": 0.5}


class Axis(NamedTuple):
    """Output `i`, for `i` in `range(start, start + count)`, reads position `scale * i + offset`.

    The source has `length` pixels. An antialiased filter is widened by `widen`.
    """

    length: int
    scale: float
    offset: float
    widen: float
    start: int
    count: int  # type: ignore[assignment]


def reach(axis: Axis, filter: str, antialias: bool) -> tuple[float, float]:
    """The filter's radius, and how far outside the source a position still makes a difference."""
    radius = RADII[filter]
    if filter == "area":
        return abs(axis.scale) * 0.5 + radius, 1.0
    return (radius * max(axis.widen, 1.0), 1.0) if antialias else (radius, radius)


def source_span(axis: Axis, filter: str, antialias: bool) -> tuple[int, int]:
    """The half-open range of source pixels that the axis's outputs read. It is never empty."""
    length, scale, offset, _, start, count = axis
    radius, margin = reach(axis, filter, antialias)
    low, high = scale * start + offset, scale * (start + count - 1) + offset
    if low > high:
        low, high = high, low
    last = length - 1
    first = math.floor(min(max(low, -margin), last + margin) - radius) + 1
    final = math.ceil(min(max(high, -margin), last + margin) + radius) - 1
    return min(max(first, 0), last), min(max(final, first, 0), last) + 1
