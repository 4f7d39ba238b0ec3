"""Pillow images whose pixels are computed by our kernels, and only when they are needed.

Importing this package does not load Pillow.
"""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

from dataflow.core.arrays import Array
from dataflow.kernels.decode.seek_index import SeekIndex
from dataflow.ops.deferred.scope import Scope

if TYPE_CHECKING:
    from PIL import Image

__all__ = [
    "defer_pixels",
    "deferring_open",
    "is_deferred",
    "make_plain",
    "open_deferred",
    "read_rgb",
]


def deferring_open(seek_index: SeekIndex | None = None) -> Scope:
    """A context manager, inside which `PIL.Image.open` defers RGB and grey JPEGs.

    It holds for the thread that enters it, under whatever name that calls Pillow's `open`.
    It may be nested, entered again, or entered and never left. The images outlive it.
    A line of code that only reads headers is soon left to Pillow, which reads less of each file.
    """
    from dataflow.ops.deferred import plugin

    plugin.register()
    return Scope(seek_index)


def open_deferred(data: bytes, seek_index: SeekIndex | None = None) -> Image.Image:
    """What `Image.open(io.BytesIO(data))` gives, deferred if it is an RGB or grey JPEG."""
    from PIL import Image

    with deferring_open(seek_index):
        return Image.open(io.BytesIO(data))


def read_rgb(path: Any) -> Image.Image | None:
    """What Pillow's `open(path).convert("RGB")` gives inside `deferring_open`, by a shorter way.

    None unless that is a deferred image, and comes without an error or a warning.
    """
    from dataflow.ops.deferred import plugin

    return plugin.read_rgb(path)


def defer_pixels(array: Array, info_from: Image.Image | None = None) -> Image.Image:
    """What `Image.fromarray(array)` gives, deferred if it is RGB or grey.

    One channel may have an axis of its own. The array is not copied, so do not write to it later.
    The image gets a copy of the `info` of `info_from`.
    """
    from dataflow.ops.deferred import image

    return image.from_array(array, info_from)


def make_plain(batch: Any) -> None:
    """Give Pillow's own classes to the deferred images in a batch's lists, tuples and mappings."""
    from dataflow.ops.deferred import image

    image.make_plain(batch)


def is_deferred(value: Any) -> bool:
    """Whether `value` is a deferred image whose pixels Pillow does not hold yet."""
    return hasattr(type(value), "_lazy_image")
