"""Resizes and crops by the rules of timm, open_clip and Hugging Face. They never merge."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

from dataflow.core.geometry import Resample, Size, Window
from dataflow.core.rng import Rng
from dataflow.errors import OpError
from dataflow.ops import arguments, fusion
from dataflow.ops.arguments import at_least, checked, checked_op, option
from dataflow.ops.base import Op
from dataflow.ops.engine import samplers
from dataflow.ops.image import FilteredOp, GeometricOp, ImageSpec


def as_in_pillow(resize: Any) -> Op:
    """A resizing op, with its two passes in the installed Pillow's order where that shows."""
    from dataflow.ops.deferred.steps import _may_resize_height_first

    follows = resize.interpolation in ("bicubic", "lanczos") and _may_resize_height_first()
    op: Op = replace(resize, pillow_order=True) if follows else resize
    return op


@checked_op
class _RuledResize(FilteredOp):
    _fusion_kind = fusion.RESIZE._replace(merges=False)
    size: tuple[int, int] = checked(arguments.size)
    interpolation: str = checked(arguments.interpolation())
    _: KW_ONLY
    pillow_order: bool = False

    def _to(self, height: int, width: int) -> Resample:
        size = Size(max(1, height), max(1, width))
        return Resample(size, self.interpolation, pillow_order=self.pillow_order)


@dataclass(frozen=True)
class ResizeKeepRatio(_RuledResize):
    """Resize to cover `size` if `longest` is 0, or to fit inside it if that is 1."""

    longest: float = 0.0

    def warp(self, size: Size, params: tuple[float, float] | None) -> Resample:
        samplers.check_size(size)
        least, most = sorted((size.height / self.size[0], size.width / self.size[1]))
        shrink = most * self.longest + least * (1 - self.longest)
        down, across = params or (1, 1)
        return self._to(round(size.height * down / shrink), round(size.width * across / shrink))


@dataclass(frozen=True)
class RandomResizeKeepRatio(ResizeKeepRatio):
    """The same, at times with a drawn scale, and at times with a log-uniform change of aspect."""

    scale_p: float = 0.0
    scale: tuple[float, float] = (1.0, 1.0)
    scale_is_area: bool = False  # The scale is the share of the area that a crop is to show.
    aspect_p: float = 0.0
    aspect: tuple[float, float] = (1.0, 1.0)

    def draw(self, rng: Rng, size: Size) -> tuple[float, float]:
        zoom = stretch = 1.0
        if rng.random() < self.scale_p:
            zoom = rng.uniform(*self.scale)
            zoom = 1 / math.sqrt(zoom) if self.scale_is_area else zoom
        if rng.random() < self.aspect_p:
            stretch = math.exp(rng.uniform(*map(math.log, self.aspect)) / 2)
        return zoom / stretch, zoom * stretch


@dataclass(frozen=True)
class ResizeWithin(_RuledResize):
    """Hugging Face's `max_height` and `max_width`."""

    def warp(self, size: Size, params: None) -> Resample:
        samplers.check_size(size)
        zoom = min(self.size[0] / size.height, self.size[1] / size.width)
        return self._to(int(size.height * zoom), int(size.width * zoom))


@dataclass(frozen=True)
class ResizeEdges(_RuledResize):
    """Hugging Face's `shortest_edge` with `longest_edge`, which are `size`."""

    def warp(self, size: Size, params: None) -> Resample:
        samplers.check_size(size)
        (short, long), (wanted, most) = sorted(size), self.size
        exact = most * short / long if long / short * wanted > most else wanted
        sides = (
            (short, long) if round(exact) == short else (round(exact), int(exact * long / short))
        )
        return self._to(*(sides if size.height <= size.width else sides[::-1]))


@checked_op
class _SizedWindow(GeometricOp):
    """A window of one size, which pads where it leaves the image."""

    _fusion_kind = fusion.PAD
    size: tuple[int, int] = checked(arguments.size)
    fill: float | tuple[float, ...] = checked(arguments.fill, default=0)
    mode: str = checked(option(("constant", "edge", "reflect", "symmetric")), default="constant")

    def infer(self, spec: ImageSpec) -> ImageSpec:
        return replace(spec.require_fill(self.fill), size=Size(*self.size))

    def _spare(self, size: Size) -> tuple[int, int]:
        return size.height - self.size[0], size.width - self.size[1]

    def _at(self, top: int, left: int) -> Window:
        return Window(top, left, *self.size, self.fill, self.mode)


@dataclass(frozen=True)
class CenterCropOrPad(_SizedWindow):
    """The centred window. The libraries differ in where an odd pixel goes."""

    rounding: Literal["even", "down", "inward"] = "even"

    def warp(self, size: Size, params: None) -> Window:
        return self._at(*map(self._start, self._spare(size)))

    def _start(self, spare: int) -> int:
        if self.rounding == "down":
            return spare // 2
        return round(spare / 2) if self.rounding == "even" and spare > 0 else int(spare / 2)


@dataclass(frozen=True)
class RandomCropOrPad(_SizedWindow):
    """Along each axis, a random crop if the image is longer, and a random pad if it is shorter."""

    def draw(self, rng: Rng, size: Size) -> list[int]:
        return [min(spare, 0) + rng.integers(abs(spare) + 1) for spare in self._spare(size)]

    def warp(self, size: Size, params: list[int]) -> Window:
        return self._at(*params)


@dataclass(frozen=True)
class PadAtEnds(_SizedWindow):
    """Pad below and on the right."""

    def warp(self, size: Size, params: None) -> Window:
        if max(self._spare(size)) > 0:
            raise OpError(
                f"the image is {size}, which is larger than the pad_size of {Size(*self.size)}",
                "give the processor a larger pad_size",
            )
        return self._at(0, 0)


@checked_op
class TrimBorder(GeometricOp):
    """Cut as many pixels off each side."""

    _fusion_kind = fusion.CROP
    border: int = checked(at_least(0))

    def warp(self, size: Size, params: None) -> Window:
        height, width = (side - 2 * self.border for side in size)
        if min(height, width) < 1:
            raise OpError(f"nothing is left of the {size} image", "trim fewer pixels")
        return Window(self.border, self.border, height, width)
