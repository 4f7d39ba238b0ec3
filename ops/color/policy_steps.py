"""The steps from which the augmentation policies choose, and AutoAugment's learned pairs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from dataflow.core.geometry import Affine, Fill, Move, Size, Warp, Window
from dataflow.kernels.color.blur import box_blur
from dataflow.ops.color import adjustments
from dataflow.ops.engine.lazy_image import LazyImage
from dataflow.ops.geometry.affine import rotation


class Action(NamedTuple):
    """One step with its amount: a slope, pixels, degrees, a factor, bits or levels of 255."""

    name: str
    amount: float = 0.0
    interpolation: str | None = None  # None is the policy's.


def _solarize(image: LazyImage, levels: float) -> None:
    adjustments.solarize(image, levels if adjustments.white(image) == 255 else levels / 255)


RECOLORINGS: dict[str, adjustments.Adjust] = {
    "Identity": lambda image, amount: None,
    "Brightness": adjustments.brightness,
    "Color": adjustments.saturation,
    "Contrast": adjustments.contrast,
    "Sharpness": adjustments.sharpness,
    "Posterize": adjustments.posterize,
    "Solarize": _solarize,
    "SolarizeAdd": adjustments.solarize_add,
    "AutoContrast": adjustments.autocontrast,
    "Equalize": adjustments.equalize,
    "Invert": adjustments.invert,
    "Blur": lambda image, radius: adjustments.compute(image, box_blur, radius),
}

# The shears keep the image's top-left corner in place, which is half a pixel from the origin.
_MATRICES: dict[str, Callable[[float], Affine]] = {
    "ShearX": lambda slope: Affine(xy=slope, x0=slope / 2),
    "ShearY": lambda slope: Affine(yx=slope, y0=slope / 2),
    "TranslateX": lambda pixels: Affine(x0=-pixels),
    "TranslateY": lambda pixels: Affine(y0=-pixels),
}


def move_of(action: Action, size: Size, interpolation: str, fill: Fill) -> Move:
    """The geometry of a step that is not a recolouring. It keeps the size."""
    if action.name == "Rotate":
        return rotation(size, action.amount, False, interpolation, "constant", fill)
    matrix = _MATRICES[action.name](action.amount)
    if not (matrix.xy or matrix.yx or matrix.x0 % 1 or matrix.y0 % 1):
        return Window(int(matrix.y0), int(matrix.x0), *size, fill)
    return Warp(matrix, size, interpolation, "constant", fill)


_FACTORS = ("Brightness", "Color", "Contrast", "Sharpness")
# timm's steps by its names, given the strength from 0 to 1 and a sign.
_TIMM_ACTIONS: dict[str, Callable[[float, int], Action]] = {
    "Rotate": lambda x, sign: Action("Rotate", sign * x * 30),
    "ShearX": lambda x, sign: Action("ShearX", sign * x * 0.3),
    "ShearY": lambda x, sign: Action("ShearY", sign * x * 0.3),
    "Posterize": lambda x, _: Action("Posterize", min(8, int(x * 4))),
    "PosterizeIncreasing": lambda x, _: Action("Posterize", max(0, 4 - int(x * 4))),
    "PosterizeOriginal": lambda x, _: Action("Posterize", min(8, 4 + int(x * 4))),
    "Solarize": lambda x, _: Action("Solarize", min(256, int(x * 256))),
    "SolarizeIncreasing": lambda x, _: Action("Solarize", max(0, 256 - int(x * 256))),
    "SolarizeAdd": lambda x, _: Action("SolarizeAdd", min(128, int(x * 110))),
    "Desaturate": lambda x, _: Action("Color", 1 - min(1, 0.5 + 0.5 * x)),
    "GaussianBlur": lambda x, _: Action("Blur", min(2, 0.1 + 1.9 * x)),
}
TIMM_STEPS = {
    *_TIMM_ACTIONS,
    *(name + kind for name in _FACTORS for kind in ("", "Increasing")),
    *(name + kind for name in ("TranslateX", "TranslateY") for kind in ("", "Rel")),
    *("AutoContrast", "Equalize", "Invert", "GaussianBlurRand"),
}


def timm_action(name: str, strength: float, sign: int, size: Size, reach: float = 0.45) -> Action:
    """One of timm's steps. `reach` is the full shift: a share of the side for "Rel", or pixels."""
    if name in _TIMM_ACTIONS:
        return _TIMM_ACTIONS[name](strength, sign)
    if name.startswith("Translate"):
        side = size[name == "TranslateXRel"] if name.endswith("Rel") else 1
        return Action(name.removesuffix("Rel"), sign * strength * reach * side)
    if name.endswith("Increasing"):
        return Action(name.removesuffix("Increasing"), max(0.1, 1 + sign * strength * 0.9))
    return Action(name, strength * 1.8 + 0.1 if name in _FACTORS else 0)


class Rule(NamedTuple):
    """A step of a learned policy, its probability, and its magnitude out of ten bins."""

    name: str
    p: float
    magnitude: int = 0


# From Cubuk et al., "AutoAugment: Learning Augmentation Strategies from Data" (2019).
LEARNED = {
    "imagenet": """
        Posterize 0.4 8, Rotate 0.6 9
        Solarize 0.6 5, AutoContrast 0.6
        Equalize 0.8, Equalize 0.6
        Posterize 0.6 7, Posterize 0.6 6
        Equalize 0.4, Solarize 0.2 4
        Equalize 0.4, Rotate 0.8 8
        Solarize 0.6 3, Equalize 0.6
        Posterize 0.8 5, Equalize 1.0
        Rotate 0.2 3, Solarize 0.6 8
        Equalize 0.6, Posterize 0.4 6
        Rotate 0.8 8, Color 0.4 0
        Rotate 0.4 9, Equalize 0.6
        Equalize 0.0, Equalize 0.8
        Invert 0.6, Equalize 1.0
        Color 0.6 4, Contrast 1.0 8
        Rotate 0.8 8, Color 1.0 2
        Color 0.8 8, Solarize 0.8 7
        Sharpness 0.4 7, Invert 0.6
        ShearX 0.6 5, Equalize 1.0
        Color 0.4 0, Equalize 0.6
        Equalize 0.4, Solarize 0.2 4
        Solarize 0.6 5, AutoContrast 0.6
        Invert 0.6, Equalize 1.0
        Color 0.6 4, Contrast 1.0 8
        Equalize 0.8, Equalize 0.6
    """,
    "cifar10": """
        Invert 0.1, Contrast 0.2 6
        Rotate 0.7 2, TranslateX 0.3 9
        Sharpness 0.8 1, Sharpness 0.9 3
        ShearY 0.5 8, TranslateY 0.7 9
        AutoContrast 0.5, Equalize 0.9
        ShearY 0.2 7, Posterize 0.3 7
        Color 0.4 3, Brightness 0.6 7
        Sharpness 0.3 9, Brightness 0.7 9
        Equalize 0.6, Equalize 0.5
        Contrast 0.6 7, Sharpness 0.6 5
        Color 0.7 7, TranslateX 0.5 8
        Equalize 0.3, AutoContrast 0.4
        TranslateY 0.4 3, Sharpness 0.2 6
        Brightness 0.9 6, Color 0.2 8
        Solarize 0.5 2, Invert 0.0
        Equalize 0.2, AutoContrast 0.6
        Equalize 0.2, Equalize 0.6
        Color 0.9 9, Equalize 0.6
        AutoContrast 0.8, Solarize 0.2 8
        Brightness 0.1 3, Color 0.7 0
        Solarize 0.4 5, AutoContrast 0.9
        TranslateY 0.9 9, TranslateY 0.7 9
        AutoContrast 0.9, Solarize 0.8 3
        Equalize 0.8, Invert 0.1
        TranslateY 0.7 9, AutoContrast 0.9
    """,
    "svhn": """
        ShearX 0.9 4, Invert 0.2
        ShearY 0.9 8, Invert 0.7
        Equalize 0.6, Solarize 0.6 6
        Invert 0.9, Equalize 0.6
        Equalize 0.6, Rotate 0.9 3
        ShearX 0.9 4, AutoContrast 0.8
        ShearY 0.9 8, Invert 0.4
        ShearY 0.9 5, Solarize 0.2 6
        Invert 0.9, AutoContrast 0.8
        Equalize 0.6, Rotate 0.9 3
        ShearX 0.9 4, Solarize 0.3 3
        ShearY 0.8 8, Invert 0.7
        Equalize 0.9, TranslateY 0.6 6
        Invert 0.9, Equalize 0.6
        Contrast 0.3 3, Rotate 0.8 4
        Invert 0.8, TranslateY 0.0 2
        ShearY 0.7 6, Solarize 0.4 8
        Invert 0.6, Rotate 0.8 4
        ShearY 0.3 7, TranslateX 0.9 3
        ShearX 0.1 6, Invert 0.6
        Solarize 0.7 2, TranslateY 0.6 7
        ShearY 0.8 4, Invert 0.8
        ShearX 0.7 9, TranslateY 0.8 3
        ShearY 0.8 5, AutoContrast 0.7
        ShearX 0.7 2, Invert 0.1
    """,
}


@functools.cache
def learned_pairs(policy: str) -> list[list[Rule]]:
    pairs = (line.split(",") for line in LEARNED[policy].strip().splitlines())
    return [
        [Rule(name, float(p), *map(int, rest)) for name, p, *rest in map(str.split, pair)]
        for pair in pairs
    ]
