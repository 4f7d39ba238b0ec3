"""Which steps lose a Pillow image's `info`, such as its EXIF and its colour profile.

Most of Pillow's methods copy it. A step that starts from a blank image or an array has none.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dataflow.ops.arguments import as_size
from dataflow.ops.color.policies import Policy
from dataflow.ops.engine.lazy_image import LazyImage
from dataflow.ops.foreign.equivalents import is_v2, step_name

Rule = Callable[[LazyImage, Any], bool]  # Takes the step's input and the op's `params`.

_FROM_BLANK = ("brightness", "contrast")


def loss_rule(transform: Any, op: Any) -> Rule | None:
    """What tells whether a call of `transform` loses it. None if none does."""
    name = step_name(transform) or ""
    if name in ("Pad", "GaussianBlur") or (name == "Grayscale" and op.num_output_channels == 3):
        return lambda image, params: True
    padding = transform.padding if name == "RandomCrop" else None
    if padding is not None and (not is_v2(transform) or any(padding)):
        return lambda image, params: True
    if name.endswith(("RandomCrop", "CenterCrop", "CenterCropOrPad")):
        height, width = as_size(op.size)
        return lambda image, params: height > image.size.height or width > image.size.width
    if name == "RandomGrayscale":
        return lambda image, applies: applies and _is_rgb(image)
    if name == "ColorJitter":
        return lambda image, steps: any(
            step in _FROM_BLANK or (step == "hue" and _is_rgb(image)) for step, _ in steps
        )
    if isinstance(op, Policy) and name != "timm.AugMixAugment":
        return lambda image, actions: any(action.name.lower() in _FROM_BLANK for action in actions)
    return None


def _is_rgb(image: LazyImage) -> bool:
    return image.pixel_type()[1] == 3
