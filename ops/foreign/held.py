"""The images that foreign code holds, as lazy images, and the results as such code expects them."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from dataflow.core.arrays import Allocate, Array
from dataflow.core.spec import RowSpec, Spec
from dataflow.errors import DataflowError
from dataflow.ops.base import Op, OpInput, input_after_all
from dataflow.ops.deferred import is_deferred
from dataflow.ops.engine.lazy_image import LazyImage


class Kind(NamedTuple):
    """A type of uint8 image. "Image" is torchvision's `tv_tensors.Image`."""

    form: Literal["PIL", "Tensor", "Image", "Array"]
    channels: int


PILLOW = {"RGB": Kind("PIL", 3), "L": Kind("PIL", 1)}


def kind_of(value: Any) -> Kind | None:
    """None for what is best left to the other library, such as floats, alpha or a palette."""
    if is_deferred(value):
        return PILLOW[value.mode]
    if type(value) is np.ndarray:
        fits = value.dtype == np.uint8 and value.ndim == 3 and value.shape[2] in (1, 3)
        return Kind("Array", value.shape[2]) if fits and value.size else None
    if hasattr(value, "getbands"):
        plain = "transparency" not in value.info and min(value.size)
        return PILLOW.get(value.mode) if plain else None
    torch, kind = sys.modules.get("torch"), type(value)
    is_image = is_tv_image(value)
    if torch is None or not (kind is torch.Tensor or is_image) or value.dtype != torch.uint8:
        return None
    if not (value.is_cpu and value.ndim == 3 and len(value) in (1, 3) and value.numel()):
        return None
    return Kind("Image" if is_image else "Tensor", len(value))


def is_tv_image(value: Any) -> bool:
    kind = type(value)
    return kind.__name__ == "Image" and kind.__module__.startswith("torchvision.tv_tensors")


def open_lazily(value: Any, kind: Kind) -> LazyImage:
    image: LazyImage | None = value._lazy_image() if is_deferred(value) else None
    if image is not None:
        return image
    if kind.form in ("Tensor", "Image"):
        return LazyImage(value.numpy().transpose(1, 2, 0))
    return LazyImage(np.atleast_3d(np.asarray(value)))


def planes(image: LazyImage, allocate: Allocate = np.empty) -> Array:
    """The result as a contiguous (C, H, W) array from `allocate`."""
    image.layout = "CHW"
    return image.finish(allocate)


def to_tensor(array: Array) -> Any:
    import torch

    return torch.from_numpy(array)


def accepts(ops: Iterable[Op], channels: int) -> bool:
    """Whether the ops can run on a uint8 image with as many channels."""
    spec = Spec.array("uint8", (None, None, channels), role="image")
    try:
        input_after_all(ops, OpInput(RowSpec({"image": spec}), ("image",)))
    except DataflowError:
        return False
    return True
