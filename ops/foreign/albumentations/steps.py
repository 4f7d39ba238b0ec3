"""Records one transform on a lazy uint8 RGB image, given the values that the transform drew.

A function returns False, with the image unchanged, to have the library compute this draw.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from dataflow.core.arrays import Array, read_only
from dataflow.core.geometry import QUARTER_TURNS, Orientation, Resample, Size, Window
from dataflow.kernels.resample.copy import copy
from dataflow.ops.engine.lazy_image import LazyImage, apply_table

Params = dict[str, Any]
Recorder = Callable[[Any, LazyImage, Params], bool]

_LEVELS = np.arange(256, dtype=np.uint8)
_FLOAT_LEVELS = np.tile(_LEVELS.astype(np.float32), (3, 1))
_RAMP = np.repeat(_LEVELS, 3).reshape(1, 256, 3)  # An image with every level in every channel.
_INTER_LINEAR, _INTER_AREA = 1, 3  # OpenCV's numbers.
_FLIPS = {
    "HorizontalFlip": Orientation(flip_x=True),
    "VerticalFlip": Orientation(flip_y=True),
    "Transpose": Orientation(transpose=True),
}
_SYMMETRIES = {
    **dict(zip(("e", "r90", "r180", "r270"), QUARTER_TURNS, strict=True)),
    **dict(zip("hvt", _FLIPS.values(), strict=True)),
    "hvt": Orientation(True, True, True),
}


def contiguous(image: LazyImage) -> Array:
    """The pixels in C order. Our kernel copies a flipped view far faster than NumPy does."""
    pixels = image.array()
    if not pixels.flags.c_contiguous:
        copy(pixels, pixels := np.empty(pixels.shape, pixels.dtype))
        image.replace(pixels)
    return pixels


# Geometry


def _flip(step: Any, image: LazyImage, params: Params) -> bool:
    image.move(_FLIPS[type(step).__name__])
    return True


def _quarter_turn(step: Any, image: LazyImage, params: Params) -> bool:
    image.move(QUARTER_TURNS[params["factor"]])
    return True


def _symmetry(step: Any, image: LazyImage, params: Params) -> bool:
    image.move(_SYMMETRIES[params["group_element"]])
    return True


def _crop(step: Any, image: LazyImage, params: Params) -> bool:
    left, top, right, bottom = params["crop_coords"]
    window = Window(top, left, bottom - top, right - left)
    # The library words the error for a window that is empty or outside.
    if params.get("pad_params") or min(window[2:4]) < 1 or not window.inside(image.size):
        return False
    image.move(window)
    return True


def _pad(step: Any, image: LazyImage, params: Params) -> bool:
    """OpenCV pads as fast as we do. An image that needs no padding stays lazy."""
    return not any(params[f"pad_{side}"] for side in ("top", "bottom", "left", "right"))


def _resample(step: Any, image: LazyImage, size: Size, shrinks: bool, exact: bool) -> None:
    """Our bilinear filter is within one level of OpenCV's. Every other filter is left to it."""
    import cv2

    interpolation = _INTER_AREA if shrinks and step.area_for_downscale else step.interpolation
    if interpolation == _INTER_LINEAR and not exact:
        image.move(Resample(size, "bilinear", antialias=False))
    elif size != image.size:
        pixels = image.array()
        if pixels.strides[0] < 0 or pixels.strides[1:] != (3, 1):  # OpenCV reads crops in place.
            pixels = contiguous(image)
        image.replace(cv2.resize(pixels, (size.width, size.height), interpolation=interpolation))


def _to_size(step: Any, image: LazyImage, size: Size, params: Params) -> bool:
    shrinks = size.height < image.size.height or size.width < image.size.width
    _resample(step, image, size, shrinks, params["exact"])
    return True


def _resize(step: Any, image: LazyImage, params: Params) -> bool:
    return _to_size(step, image, Size(step.height, step.width), params)


def _resized_crop(step: Any, image: LazyImage, params: Params) -> bool:
    return _crop(step, image, params) and _to_size(step, image, Size(*step.size), params)


def _rescale(step: Any, image: LazyImage, params: Params) -> bool:
    size = Size(*(max(1, round(length * params["scale"])) for length in image.size))
    _resample(step, image, size, params["scale"] < 1, params["exact"])
    return True


# Colour


def _lookup(image: LazyImage, mapped_ramp: Array) -> None:
    image.lookup(np.ascontiguousarray(mapped_ramp[0].T))


def _table(step: Any, image: LazyImage, params: Params) -> bool:
    """A step that maps each level alone. The library fills the table, so it rounds its own way."""
    _lookup(image, step.apply(_RAMP.copy(), **params))
    return True


def _brightness_contrast(step: Any, image: LazyImage, params: Params) -> bool:
    if type(params["beta"]) is not float:  # A NumPy number makes the library round otherwise.
        return _table(step, image, params)
    levels = _FLOAT_LEVELS * params["alpha"] + params["beta"]
    image.lookup(np.minimum(np.maximum(levels, 0), 255).astype(np.uint8))
    return True


@lru_cache(maxsize=16)
def _normalizing(mean: bytes, factor: bytes) -> Array:
    means, factors = (np.frombuffer(part, np.float32)[:, None] for part in (mean, factor))
    return read_only((_FLOAT_LEVELS - means) * factors)


def _normalize(step: Any, image: LazyImage, params: Params) -> bool:
    if step.normalization != "standard":  # The others measure the image.
        return False
    mean, factor = step.mean_np, step.denominator
    if not all(part.shape == (3,) and part.dtype.char == "f" for part in (mean, factor)):
        return _table(step, image, params)
    image.lookup(_normalizing(mean.tobytes(), factor.tobytes()))
    return True


def _in_hsv(image: LazyImage, hue: float, saturation: Array, value: Array) -> None:
    """Turn the hue, in OpenCV's units of two degrees, and map the other two through tables."""
    import cv2

    table = np.array([((_LEVELS + np.float64(hue)) % 180).astype(np.uint8), saturation, value])
    hsv = apply_table(cv2.cvtColor(contiguous(image), cv2.COLOR_RGB2HSV), table)
    image.replace(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB))


def _shift_hsv(step: Any, image: LazyImage, params: Params) -> bool:
    from albucore import add_constant

    hue, *shifts = (params[name] for name in ("hue_shift", "sat_shift", "val_shift"))
    if hue or any(shifts):
        saturation, value = (add_constant(_LEVELS[None].copy(), shift)[0] for shift in shifts)
        saturation[0] = 0  # Grey stays grey.
        _in_hsv(image, hue, saturation, value)
    return True


def _jitter(step: Any, image: LazyImage, params: Params) -> bool:
    import cv2
    from albucore import multiply_add

    for index in params["order"]:
        name = ("brightness", "contrast", "saturation", "hue")[index]
        factor = params[name]
        if factor == (0 if name == "hue" else 1):
            continue
        if name == "hue":
            _in_hsv(image, 180 * factor, _LEVELS, _LEVELS)
            continue
        # A table is free only where the last kernel applies it. Elsewhere the library's is faster.
        is_last = index == params["order"][-1]
        adjust = step.transforms[index]
        if name == "contrast" and factor:
            pixels = contiguous(image)
            grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
            offset = np.float64(cv2.sumElems(grey)[0] / grey.size) * (1 - factor)
            if is_last:
                _lookup(image, multiply_add(_RAMP, factor, offset))
            else:
                image.replace(multiply_add(pixels, factor, offset))
        elif name == "brightness" and is_last:
            _lookup(image, adjust(_RAMP, factor))
        else:
            image.replace(adjust(contiguous(image), factor))
    return True


MOVES: dict[str, Recorder] = {
    **dict.fromkeys(_FLIPS, _flip),
    **dict.fromkeys(("CenterCrop", "RandomCrop", "Crop"), _crop),
    **dict.fromkeys(("D4", "SquareSymmetry"), _symmetry),
    **dict.fromkeys(("Pad", "PadIfNeeded"), _pad),
    "RandomRotate90": _quarter_turn,
}
RESIZES: dict[str, Recorder] = {
    **dict.fromkeys(("RandomResizedCrop", "RandomSizedCrop"), _resized_crop),
    **dict.fromkeys(("SmallestMaxSize", "LongestMaxSize"), _rescale),
    "Resize": _resize,
}
_TABLES = ("RandomGamma", "RGBShift", "InvertImg", "Solarize", "Posterize", "ToFloat")
RECORDERS: dict[str, Recorder] = {
    **MOVES,
    **RESIZES,
    **dict.fromkeys(_TABLES, _table),
    "RandomBrightnessContrast": _brightness_contrast,
    "Normalize": _normalize,
    "HueSaturationValue": _shift_hsv,
    "ColorJitter": _jitter,
}
