"""The ops that compute the `pixel_values` of a Hugging Face image processor."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataflow import ops
from dataflow.core.arrays import Array
from dataflow.errors import DataflowError
from dataflow.ops import arguments
from dataflow.ops.base import Op
from dataflow.ops.engine.image_with_targets import ImageWithTargets
from dataflow.ops.engine.lazy_image import LazyImage
from dataflow.ops.foreign import held
from dataflow.ops.foreign.libraries import sizing
from dataflow.ops.foreign.libraries.conversions import ToRgb
from dataflow.ops.foreign.recognition import has_version, inherits_from
from dataflow.ops.foreign.replacement import Replacement

MODULE = "transformers.image_processing_"
_VERSIONS = ("5.",)
_CLASSES = {
    f"{model}ImageProcessor{backend}"
    for model in ("Bit", "CLIP", "ConvNext", "DeiT", "Siglip", "ViT")  # DINOv2 uses Bit's.
    for backend in ("", "Pil")
}
_ARGUMENTS = {
    *("do_convert_rgb", "do_resize", "size", "default_to_square", "resample", "crop_pct"),
    *("do_center_crop", "crop_size", "do_rescale", "rescale_factor", "do_pad", "pad_size"),
    *("do_normalize", "image_mean", "image_std", "disable_grouping", "image_seq_length"),
}
_FILTERS = {"torchvision": ("bilinear", "bicubic"), "pil": ("bilinear", "bicubic", "lanczos")}
_CONVNEXT_SQUASHES_FROM = 384


def is_processor(thing: object) -> bool:
    return inherits_from(thing, MODULE)


def ops_for(processor: Any) -> list[Op] | None:
    """Ops that leave the image as (H, W, C). None for a processor that we do not know."""
    kind = type(processor)
    if not kind.__module__.startswith("transformers.models.") or kind.__name__ not in _CLASSES:
        return None
    if not has_version(processor, _VERSIONS) or any(map(callable, vars(processor).values())):
        return None
    for name in processor.valid_kwargs.__annotations__.keys() - _ARGUMENTS:
        if getattr(processor, name, None) not in (
            None,
            {"data_format": "channels_first"}.get(name),
        ):
            return None
    try:
        return [*_geometry(processor), *_values(processor)]
    except (DataflowError, TypeError, ValueError, KeyError):
        return None


def _sides(size: Any) -> tuple[int, int]:
    given = dict(size)
    return given["height"], given["width"]


def _is_convnext(processor: Any) -> bool:
    return type(processor).__name__.startswith("ConvNext")


def _geometry(processor: Any) -> list[Op]:
    found = _resize(processor) if processor.do_resize else []
    if found and processor.backend == "pil":
        found[0] = sizing.as_in_pillow(found[0])
    if processor.do_center_crop:
        found.append(_crop(processor, _sides(processor.crop_size)))
    # The processor does this first. Afterwards it gives the same, for a third of the work.
    return [*found, ToRgb()] if processor.do_convert_rgb else found


def _crop(processor: Any, size: tuple[int, int]) -> Op:
    return sizing.CenterCropOrPad(size, rounding="down" if processor.backend == "pil" else "inward")


def _resize(processor: Any) -> list[Op]:
    size = {name: value for name, value in dict(processor.size).items() if value}
    filter: Any = arguments.interpolation(_FILTERS[processor.backend])(
        "resample", processor.resample
    )
    if _is_convnext(processor):
        side = size["shortest_edge"]
        if side >= _CONVNEXT_SQUASHES_FROM:
            return [ops.Resize((side, side), filter)]
        return [ops.Resize(int(side / processor.crop_pct), filter), _crop(processor, (side, side))]
    if size.keys() == {"shortest_edge", "longest_edge"}:
        return [sizing.ResizeEdges((size["shortest_edge"], size["longest_edge"]), filter)]
    if size.keys() == {"max_height", "max_width"}:
        return [sizing.ResizeWithin((size["max_height"], size["max_width"]), filter)]
    return [ops.Resize(size.get("shortest_edge") or _sides(size), filter)]


def _values(processor: Any) -> list[Op]:
    found: list[Op] = []
    if processor.do_rescale or processor.do_normalize:
        white = 255 * (processor.rescale_factor if processor.do_rescale else 1)
        given = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        found.append(ops.Normalize(*(np.divide(each, white).tolist() for each in given)))
    if processor.do_pad and processor.pad_size is not None and not _is_convnext(processor):
        found.append(sizing.PadAtEnds(_sides(processor.pad_size)))
    return found


@dataclass(frozen=True)
class PixelValues:
    """Runs a processor as it is, and gives the image's `pixel_values`, or all that there is."""

    processor: Any

    @property
    def __name__(self) -> str:
        return type(self.processor).__name__

    def __call__(self, image: Any) -> Any:
        features = self.processor(image, return_tensors="pt")
        values = {name: batch[0] for name, batch in features.items()}
        return values["pixel_values"] if list(values) == ["pixel_values"] else values


def replacement(processor: Any) -> Replacement | None:
    found = ops_for(processor)
    return None if found is None else _Processor(processor, found)


class _Processor(Replacement):
    """`processor(images, return_tensors=...)`, for an image or a list of them."""

    def __init__(self, processor: Any, found: list[Op]) -> None:
        self.ops, self.watched = found, [processor]
        self.gives_tensors, self.pads = processor.backend != "pil", processor.do_pad
        self.channels = [count for count in (1, 3) if held.accepts(found, count)]
        self.features = sys.modules[f"{MODULE}base"].BatchFeature

    def describe(self) -> str:
        return f"fused {'+'.join(op.name for op in self.ops)}"

    def __call__(self, *given: Any, return_tensors: Any = None, **named: Any) -> Any:
        if len(given) + len(named) != 1 or not (given or "images" in named):
            return NotImplemented
        images = given[0] if given else named["images"]
        opened = [self._open(i) for i in (images if type(images) in (list, tuple) else [images])]
        if not opened or None in opened or return_tensors not in (None, "pt", "np"):
            return NotImplemented
        try:
            values: Any = [self._compute(image) for image in opened if image is not None]
        except DataflowError:
            return NotImplemented
        if (return_tensors or self.pads) and len({each.shape for each in values}) > 1:
            return NotImplemented
        if return_tensors is None:
            values = list(map(held.to_tensor, values)) if self.gives_tensors else values
        else:
            values = np.stack(values) if values[1:] else values[0][None]
            values = held.to_tensor(values) if return_tensors == "pt" else values
        return self.features({"pixel_values": values})

    def _open(self, image: Any) -> LazyImage | None:
        kind = held.kind_of(image)
        if kind is None or kind.channels not in self.channels:
            return None
        # The processor guesses the axis of the channels, so only a clear case is ours.
        if kind.form != "PIL" and (image.ndim != 3 or sum(n <= 4 for n in image.shape) > 1):
            return None
        return held.open_lazily(image, kind)

    def _compute(self, image: LazyImage) -> Array:
        annotated = ImageWithTargets(0, [image], [])
        for op in self.ops:
            op._record(annotated, 0)
        return held.planes(image)
