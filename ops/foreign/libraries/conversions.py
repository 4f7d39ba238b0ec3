"""Ops for other libraries' steps that change an image's type, and at most its channels."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dataflow.core.spec import RowSpec
from dataflow.ops import fusion
from dataflow.ops.base import Op, OpInput, RowFunction
from dataflow.ops.decode import after_decoding, decoding_first
from dataflow.ops.engine.image_with_targets import ImageWithTargets
from dataflow.ops.image import ImageOp, ImageSpec


@dataclass(frozen=True)
class ToRgb(ImageOp):
    """Repeat a grey channel. It costs nothing on an image that has three."""

    _fusion_kind = fusion.LAZY
    drops_alpha: bool = False  # Otherwise an image with alpha is refused.

    def infer(self, spec: ImageSpec) -> ImageSpec:
        counts = (1, 2, 3, 4) if self.drops_alpha else (1, 3)
        return replace(spec.require(channels=counts), channels=3)

    def _record_params(self, annotated: ImageWithTargets, params: None) -> None:
        for image in annotated.images:
            dtype, channels = image.pixel_type()
            if channels != 3:
                self._infer_pixels(dtype, channels)
                pixels = image.array()
                image.replace(pixels[..., :3] if channels > 3 else pixels[..., :1].repeat(3, 2))


@dataclass(frozen=True)
class Identity(Op):
    """Stands for transforms that change nothing. Unlike `NoOp`, it gives a file's pixels."""

    _wants_pixels = True

    def _infer_row(self, op_input: OpInput) -> RowSpec:
        return after_decoding(op_input).spec

    def _bind(self, op_input: OpInput) -> RowFunction:
        return decoding_first(op_input, lambda row: None)
