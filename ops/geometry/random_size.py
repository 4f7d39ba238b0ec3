"""Ops that choose a new size for each image: random resizes, and pads up to a canvas."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import KW_ONLY, replace
from typing import Any

from dataflow.core import checks
from dataflow.core.geometry import Fill, Resample, Size, Window
from dataflow.core.rng import Rng
from dataflow.ops import arguments, fusion
from dataflow.ops.arguments import Interpolation, SizeLike, checked, checked_op, validate_fields
from dataflow.ops.base import Translatable
from dataflow.ops.engine import samplers
from dataflow.ops.engine.check_warp import MovePair
from dataflow.ops.geometry.crop import PadOp
from dataflow.ops.geometry.resize import fitted
from dataflow.ops.image import FilteredOp, ImageSpec

_check_growth = arguments.interval(arguments.between(1, arguments.LONGEST_SIDE))


def _check_scales(what: str, value: object) -> tuple[float, float]:
    low, high = arguments.factors(what, value)
    return low, arguments.between(0, arguments.LONGEST_SIDE)(what, high)


class _ResizeOp(FilteredOp):
    """A `Resize` to the size that `_resized` gives."""

    _fusion_kind = fusion.RESIZE
    interpolation: Interpolation
    antialias: bool

    def __post_init__(self) -> None:
        validate_fields(self, interpolation=arguments.interpolation(), antialias=checks.flag)

    @abstractmethod
    def _resized(self, size: Size, params: Any) -> Size: ...

    def warp(self, size: Size, params: Any) -> Resample | MovePair:
        return self._resize(size, params)

    def _resize(self, size: Size, params: Any) -> Resample:
        samplers.check_size(size)
        resized, order = self._resized(size, params), getattr(self, "pillow_order", False)
        return Resample(resized, self.interpolation, self.antialias, pillow_order=order)


def _lengths(what: str, value: Any) -> int | tuple[int, ...]:
    listed = tuple(value) if isinstance(value, range) else value
    return arguments.one_or_several(arguments.side)(what, listed)


def _times(size: Size, factor: float) -> Size:
    return Size(max(1, int(size.height * factor)), max(1, int(size.width * factor)))


@checked_op
class RandomResize(_ResizeOp, Translatable):
    """Resize the shorter side to a random length, with the aspect ratio kept.

    Args:
        min_size: The least length, in pixels.
        max_size: One more than the greatest length.
        interpolation: "bilinear", "bicubic", "lanczos", "area" or "nearest", or the same as a
            constant of torchvision's or Pillow's.
        antialias: Widen the filter when shrinking, as Pillow does. "area" and "nearest" ignore it.
        pillow_order: Resize the height first where Pillow 13 does. With "bicubic" and "lanczos"
            the order shows at sharp edges.

    Example:
        >>> ops.RandomResize(10, 11)(np.zeros((30, 60, 3), np.uint8)).shape
        (10, 20, 3)
    """

    min_size: int = checked(arguments.side)
    max_size: int = checked(arguments.side)
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    _: KW_ONLY
    pillow_order: bool = checked(checks.flag, default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole_number("RandomResize's max_size", self.max_size, self.min_size)

    def draw(self, rng: Rng, size: Size) -> int:
        return self.min_size + rng.integers(self.max_size - self.min_size)

    def _resized(self, size: Size, params: int) -> Size:
        return fitted(size, params, None)


@checked_op
class RandomShortestSize(_ResizeOp, Translatable):
    """Resize the shorter side to one of several lengths, with the aspect ratio kept.

    Args:
        min_size: The lengths to choose from, in pixels, or a single one.
        max_size: The most for the longer side; the image is made smaller to meet it. None sets no
            limit.
        interpolation: "bilinear", "bicubic", "lanczos", "area" or "nearest", or the same as a
            constant of torchvision's or Pillow's.
        antialias: Widen the filter when shrinking, as Pillow does. "area" and "nearest" ignore it.
        pillow_order: Resize the height first where Pillow 13 does. With "bicubic" and "lanczos"
            the order shows at sharp edges.

    Example:
        >>> ops.RandomShortestSize([40, 50], max_size=60)(np.zeros((30, 60, 3), np.uint8)).shape
        (30, 60, 3)
    """

    min_size: int | tuple[int, ...] = checked(_lengths)
    max_size: int | None = checked(arguments.optional(arguments.side), default=None)
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    _: KW_ONLY
    pillow_order: bool = checked(checks.flag, default=False)

    def draw(self, rng: Rng, size: Size) -> int:
        sizes = self.min_size
        return sizes if isinstance(sizes, int) else sizes[rng.integers(len(sizes))]

    def _resized(self, size: Size, params: int) -> Size:
        factor = params / min(size)
        return _times(size, min(factor, self.max_size / max(size)) if self.max_size else factor)


@checked_op
class ScaleJitter(_ResizeOp, Translatable):
    """Resize by the factor that fits a size, times a random number: large-scale jitter.

    Args:
        target_size: The size to fit, as (width, height) like torchvision's, or one number for a
            square.
        scale_range: The range from which that number is drawn uniformly.
        interpolation: "bilinear", "bicubic", "lanczos", "area" or "nearest", or the same as a
            constant of torchvision's or Pillow's.
        antialias: Widen the filter when shrinking, as Pillow does. "area" and "nearest" ignore it.
        pillow_order: Resize the height first where Pillow 13 does. With "bicubic" and "lanczos"
            the order shows at sharp edges.

    Example:
        >>> ops.ScaleJitter(120, scale_range=(0.25, 0.25))(np.zeros((30, 60, 3), np.uint8)).shape
        (15, 30, 3)
    """

    target_size: SizeLike = checked(arguments.size)
    scale_range: tuple[float, float] = checked(_check_scales, default=(0.1, 2.0))
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    _: KW_ONLY
    pillow_order: bool = checked(checks.flag, default=False)

    def draw(self, rng: Rng, size: Size) -> float:
        return rng.uniform(*self.scale_range)

    def _resized(self, size: Size, params: float) -> Size:
        width, height = arguments.as_size(self.target_size)
        return _times(size, min(height / size.height, width / size.width) * params)


@checked_op
class Letterbox(_ResizeOp):
    """Resize to fit inside a size with the aspect ratio kept, and pad the rest.

    Args:
        size: The output's (height, width), or one number for a square.
        fill: The colour of new pixels, in the image's units: one number, or one for each channel.
            Masks have a fill of their own.
        interpolation: "bilinear", "bicubic", "lanczos", "area" or "nearest", or the same as a
            constant of torchvision's or Pillow's.
        center: Put the image in the middle. False puts it at the top left.
        scale_up: Enlarge an image that is smaller than `size`. False only pads it.
        antialias: Widen the filter when shrinking, as Pillow does. "area" and "nearest" ignore it.

    Example:
        >>> ops.Letterbox(64)(np.zeros((30, 60, 3), np.uint8)).shape
        (64, 64, 3)
    """

    _fusion_kind = fusion.RESIZE._replace(merges=False)
    size: SizeLike = checked(arguments.size)
    fill: Fill = checked(arguments.fill, default=114)
    interpolation: Interpolation = "bilinear"
    _: KW_ONLY
    center: bool = checked(checks.flag, default=True)
    scale_up: bool = checked(checks.flag, default=True)
    antialias: bool = True

    def infer(self, spec: ImageSpec) -> ImageSpec:
        spec = super().infer(spec.require_fill(self.fill))
        return replace(spec, size=arguments.as_size(self.size))

    def _resized(self, size: Size, params: None) -> Size:
        height, width = arguments.as_size(self.size)
        factor = min(height / size.height, width / size.width)
        factor = factor if self.scale_up else min(factor, 1)
        return Size(max(1, round(size.height * factor)), max(1, round(size.width * factor)))

    def warp(self, size: Size, params: None) -> MovePair:
        resize = self._resize(size, params)
        (rows, columns), (height, width) = resize.size, arguments.as_size(self.size)
        top, left = ((height - rows) // 2, (width - columns) // 2) if self.center else (0, 0)
        return MovePair(resize, Window(-top, -left, height, width, self.fill))


@checked_op
class PadToSize(PadOp):
    """Pad on the right and at the bottom, up to a size. A longer side is left as it is.

    Args:
        size: The least (height, width), or one number for both.
        fill: The colour of new pixels, in the image's units: one number, or one for each channel.
            Masks have a fill of their own.

    Example:
        >>> ops.PadToSize(40)(np.zeros((30, 60, 3), np.uint8)).shape
        (40, 60, 3)
    """

    size: SizeLike = checked(arguments.size)
    fill: Fill = checked(arguments.fill, default=0)

    def warp(self, size: Size, params: None) -> Window:
        height, width = arguments.as_size(self.size)
        return Window(0, 0, max(height, size.height), max(width, size.width), self.fill)


@checked_op
class RandomZoomOut(PadOp):
    """Put some images at a random position on a larger canvas, as SSD does.

    Args:
        fill: The colour of new pixels, in the image's units: one number, or one for each channel.
            Masks have a fill of their own.
        side_range: The range of the canvas's sides over the image's, from 1 up.
        p: The probability that the op applies to an image.

    Example:
        >>> ops.RandomZoomOut(side_range=(2, 2), p=1)(np.zeros((30, 60, 3), np.uint8)).shape
        (60, 120, 3)
    """

    fill: Fill = checked(arguments.fill, default=0)
    side_range: tuple[float, float] = checked(_check_growth, default=(1.0, 4.0))
    p: float = checked(arguments.probability, default=0.5)

    def draw(self, rng: Rng, size: Size) -> Window:
        if rng.random() >= self.p:
            return Window(0, 0, *size)
        height, width = _times(size, rng.uniform(*self.side_range))
        top, left = rng.integers(height - size.height), rng.integers(width - size.width)
        return Window(-top, -left, height, width, self.fill)

    def warp(self, size: Size, params: Window) -> Window:
        return params
