"""The colour adjustments, as changes to a picture. The ops and the policies share them.

Those that map each uint8 value alone add a table to the picture, which the kernel before or after
them applies as it writes. The others compute the picture first.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dataflow.core.arrays import Array, read_only
from dataflow.kernels.color import adjust, adjust_float
from dataflow.kernels.pixels import FLOAT32, UINT8
from dataflow.ops.engine.lazy_image import LazyImage, apply_table

Adjust = Callable[[LazyImage, Any], None]


def white(picture: LazyImage) -> int:
    """The value of white in the picture's units."""
    return 255 if picture.pixel_type()[0] == UINT8 else 1


@functools.cache
def _identity_table(channels: int) -> Array:
    return read_only(np.tile(np.arange(256, dtype=UINT8), (channels, 1))[None])


def _map_values(picture: LazyImage, function: Callable[[Array], Array]) -> None:
    dtype, channels = picture.pixel_type()
    if dtype == UINT8:
        picture.lookup(function(_identity_table(channels))[0])
    else:
        picture.map(function)


def compute(picture: LazyImage, kernel: Callable[..., Array], *arguments: Any) -> None:
    """Replace the pixels by `kernel(pixels, *arguments)`, which is a new array or its input."""
    pixels = picture.array()
    if pixels.size and (result := kernel(pixels, *arguments)) is not pixels:
        picture.replace(result)


def brightness(picture: LazyImage, factor: float) -> None:
    _map_values(picture, lambda values: adjust.blend_level(values, 0, factor))


def contrast(picture: LazyImage, factor: float) -> None:
    if (pixels := picture.array()).size:
        mean = adjust.mean_level(pixels)
        _map_values(picture, lambda values: adjust.blend_level(values, mean, factor))


def saturation(picture: LazyImage, factor: float) -> None:
    compute(picture, adjust.saturate, factor)


def sharpness(picture: LazyImage, factor: float) -> None:
    compute(picture, adjust.sharpen, factor)


def grayscale(picture: LazyImage, channels: int) -> None:
    picture.replace(adjust.grey(picture.array(), channels))


def permute_channels(picture: LazyImage, order: list[int]) -> None:
    compute(picture, lambda pixels: np.stack([pixels[..., channel] for channel in order], -1))


def invert(picture: LazyImage, _: object = None) -> None:
    top = white(picture)
    _map_values(picture, lambda values: top - values)


def solarize(picture: LazyImage, threshold: float) -> None:
    """Invert the values from `threshold` up, which is in the picture's units."""
    top = white(picture)
    start = math.ceil(threshold) if top == 255 else threshold
    _map_values(picture, lambda values: np.where(values >= start, top - values, values))


def solarize_add(picture: LazyImage, levels: int) -> None:
    """Lighten the darker half of the range by up to 128 of 255 levels."""
    middle, lift = (128, levels) if white(picture) == 255 else (0.5, levels / 255)
    _map_values(picture, lambda values: np.where(values < middle, values + lift, values))


def posterize(picture: LazyImage, bits: int) -> None:
    levels = 1 << bits
    if white(picture) == 255:
        _map_values(picture, lambda values: values & (256 - 256 // levels))
    else:
        picture.map(lambda values: np.floor(values * levels).clip(0, levels - 1) / levels)


def autocontrast(picture: LazyImage, _: object = None) -> None:
    pixels = picture.array()
    if pixels.size and pixels.dtype == UINT8:
        picture.lookup(adjust.autocontrast_table(pixels))
    else:
        compute(picture, adjust_float.autocontrast)


def equalize(picture: LazyImage, _: object = None) -> None:
    pixels = picture.array()
    if pixels.size and pixels.dtype == UINT8:
        picture.lookup(adjust.equalize_table(pixels))
    else:
        compute(picture, _equalized_floats)


def _equalized_floats(pixels: Array) -> Array:
    """A histogram needs levels, so floats pass through uint8 as they do in torchvision."""
    levels = (np.nan_to_num(pixels).clip(0, 1) * np.float32(255.999)).astype(UINT8)
    return apply_table(levels, adjust.equalize_table(levels).astype(FLOAT32) / np.float32(255))
