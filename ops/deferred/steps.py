"""Pillow's calls as steps on a lazy image.

Each function takes an image and a method's arguments. It gives None for arguments that are left
to Pillow, whether they are wrong or only rare.
"""

from __future__ import annotations

import functools
import random
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from dataflow.core.arrays import Array
from dataflow.core.geometry import (
    QUARTER_TURNS,
    Move,
    Orientation,
    Size,
    Window,
    pillow_takes_height_first,
)
from dataflow.kernels.color.adjust import grey
from dataflow.kernels.color.blur import box_blur
from dataflow.ops.deferred.pixels import Step
from dataflow.ops.engine.lazy_image import LazyImage
from dataflow.ops.engine.samplers import Line, Resizer

CHANNELS = {"L": 1, "RGB": 3}
# The other filters place or weigh their pixels otherwise than ours do.
_FILTERS = {
    None: "bicubic",
    Image.Resampling.BILINEAR: "bilinear",
    Image.Resampling.BICUBIC: "bicubic",
    Image.Resampling.LANCZOS: "lanczos",
}
_TRANSPOSE = Orientation(transpose=True)
_ORIENTATIONS = {
    Image.Transpose.FLIP_LEFT_RIGHT: Orientation(flip_x=True),
    Image.Transpose.FLIP_TOP_BOTTOM: Orientation(flip_y=True),
    Image.Transpose.ROTATE_90: QUARTER_TURNS[1],
    Image.Transpose.ROTATE_180: QUARTER_TURNS[2],
    Image.Transpose.ROTATE_270: QUARTER_TURNS[3],
    Image.Transpose.TRANSPOSE: _TRANSPOSE,
    Image.Transpose.TRANSVERSE: Orientation(True, True, True),
}
_WHOLE, _NUMBER = (int, Integral), (int, float, Real)  # The abstract classes are slow to check.
_LONGEST = 1 << 16  # Beyond any JPEG's side.
_TALLEST = 100  # Rows for each column. Beyond it, the order of the passes varies with Pillow.
_WIDEST_BLUR = 100


class Call(NamedTuple):
    """A step, with the mode and the (width, height) of its result. No step means a copy."""

    step: Step | None
    mode: str
    size: tuple[int, int]
    costly: bool = False
    recolors: bool = False


def copy(image: Image.Image) -> Call:
    return Call(None, image.mode, image.size)


def convert(
    image: Image.Image, mode: Any = None, matrix: Any = None, *others: Any, **named: Any
) -> Call | None:
    if matrix is not None or others or named:
        return None
    if mode is None or mode == image.mode:
        return copy(image)
    if mode not in ("L", "RGB") or "transparency" in vars(image).get("info", ()):
        return None
    function = grey if mode == "L" else _repeat_grey
    return Call(lambda lazy: lazy.map(function), mode, image.size, recolors=True)


def _repeat_grey(pixels: Array) -> Array:
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def crop(image: Image.Image, box: Any = None) -> Call | None:
    if box is None:
        return copy(image)
    if not _are_numbers(box, 4, _NUMBER):
        return None
    left, top, right, bottom = map(int, map(round, box))
    width, height = right - left, bottom - top
    limit = Image.MAX_IMAGE_PIXELS
    if width <= 0 or height <= 0 or (limit is not None and width * height > limit):
        return None
    return _moved(image, Window(top, left, height, width))


def resize(
    image: Image.Image, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None
) -> Call | None:
    known = (resample is None or isinstance(resample, int)) and resample in _FILTERS
    if not (known and _are_numbers(size, 2, _WHOLE) and min(size) > 0):
        return None
    (width, height), (old_width, old_height) = map(int, size), image.size
    if box is None:
        box = (0, 0, old_width, old_height)
    elif not _are_numbers(box, 4, _NUMBER):
        return None
    left, top, right, bottom = box
    inside = 0 <= left <= right - 1 <= old_width - 1 and 0 <= top <= bottom - 1 <= old_height - 1
    shrink = max((right - left) / width, (bottom - top) / height)
    # Pillow first averages blocks of pixels, where the shrink is at least twice the gap.
    no_blocks = reducing_gap is None or (reducing_gap >= 1 and shrink / reducing_gap < 2)
    if not (inside and no_blocks) or old_height > _TALLEST * old_width:
        return None
    if (width, height) == image.size and tuple(box) == (0, 0, width, height):
        return copy(image)
    rows, columns = _line(old_height, top, bottom, height), _line(old_width, left, right, width)
    filter = _FILTERS[resample], True
    sizes = Size(old_height, old_width), Size(height, width)
    height_first = pillow_takes_height_first(*sizes) and _may_resize_height_first()

    def step(lazy: LazyImage) -> None:
        if height_first:  # The order shows, since the first pass is rounded and clipped.
            lazy.move(_TRANSPOSE)
            lazy.sample_with(Resizer(columns, rows, filter), Size(width, height))
            lazy.move(_TRANSPOSE)
        else:
            lazy.sample_with(Resizer(rows, columns, filter), Size(height, width))

    return Call(step, image.mode, (width, height), costly=True)


def _line(length: int, start: float, end: float, count: int) -> Line:
    """One axis of a resize. Pillow holds the box in single precision."""
    first = np.float32(start)
    scale = float(np.float32(end) - first) / count
    return length, scale, float(first) + scale / 2 - 0.5, scale


@functools.cache
def _may_resize_height_first() -> bool:
    """Newer Pillows do, for an image that loses over twice as many rows as columns."""
    noise = Image.frombytes("L", (8, 32), random.Random(0).randbytes(256))
    return noise.resize((9, 8)) != noise.resize((9, 32)).resize((9, 8))


def transpose(image: Image.Image, method: Any) -> Call | None:
    known = isinstance(method, int) and method in _ORIENTATIONS
    return _moved(image, _ORIENTATIONS[method]) if known else None


def blur(image: Image.Image, filter: Any) -> Call | None:
    radius = filter.radius if type(filter) is ImageFilter.GaussianBlur else None
    if not isinstance(radius, int | float) or not 0 < radius <= _WIDEST_BLUR:
        return None
    return Call(
        lambda lazy: lazy.replace(box_blur(lazy.array(), radius)), image.mode, image.size, True
    )


def _moved(image: Image.Image, move: Move) -> Call:
    height, width = move.output(Size(image.height, image.width))
    return Call(lambda lazy: lazy.move(move), image.mode, (width, height))


def _are_numbers(values: Any, count: int, kinds: Any) -> bool:
    if not isinstance(values, tuple | list) or len(values) != count:
        return False
    return all(isinstance(value, kinds) and -_LONGEST < value < _LONGEST for value in values)
