"""The ops for the steps of open_clip's `image_transform`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dataflow import ops
from dataflow.ops.base import Op
from dataflow.ops.foreign.libraries import sizing
from dataflow.ops.foreign.libraries.conversions import ToRgb
from dataflow.ops.foreign.recognition import known_class

MODULE = "open_clip.transform"
_VERSIONS = ("2.", "3.", "4.")
_CLASSES = {
    "MaybeToTensor": "",
    "MaybeConvertMode": "mode",
    "ResizeKeepRatio": "size interpolation longest random_scale_prob random_scale_range "
    "random_aspect_prob random_aspect_range",
    "CenterCropOrPad": "size fill",
    "color_jitter": "p transf",
    "gray_scale": "p transf",
}


def name_of(transform: Any) -> str | None:
    if getattr(transform, "__name__", None) == "_convert_to_rgb" and transform.__module__ == MODULE:
        return "MaybeConvertMode"
    name = known_class(transform, MODULE, _VERSIONS, _CLASSES)
    return None if name == "MaybeConvertMode" and transform.mode != "RGB" else name


def op_for(transform: Any, on_tensor: bool, translate: Callable[[Any], Op | None]) -> Op | None:
    """May raise `ArgumentError`, for an argument that our ops do not have."""
    name = name_of(transform)
    if name in ("color_jitter", "gray_scale"):
        inner = translate(transform.transf)
        return inner and ops.RandomApply([inner], transform.p)
    if on_tensor:
        return None
    if name == "MaybeConvertMode":
        return ToRgb(drops_alpha=True)
    if name == "CenterCropOrPad":
        return sizing.CenterCropOrPad(transform.size, transform.fill)
    if name == "ResizeKeepRatio" and not (
        transform.random_scale_prob or transform.random_aspect_prob
    ):
        given = transform.size, transform.interpolation, transform.longest
        return sizing.as_in_pillow(sizing.ResizeKeepRatio(*given))
    return None
