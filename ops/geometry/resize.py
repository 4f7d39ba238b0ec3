"""Resizing: to a size, by a factor, and of a random window."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.geometry import Resample, Size, Window
from dataflow.core.rng import Keys, Rng
from dataflow.errors import ArgumentError, ArgumentTypeError
from dataflow.kernels.resample.random_windows import draw_windows
from dataflow.ops import arguments, fusion
from dataflow.ops.arguments import Interpolation, SizeLike, checked, checked_op, optional
from dataflow.ops.base import Translatable
from dataflow.ops.engine import merge_warps, samplers
from dataflow.ops.engine.bulk import BulkWindows
from dataflow.ops.engine.check_warp import MovePair
from dataflow.ops.image import FilteredOp, GeometricOp, ImageSpec

Coordinates: TypeAlias = Literal[
    "half_pixel",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
NearestMode: TypeAlias = Literal["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]

_check_coordinates = arguments.option(get_args(Coordinates))
_check_nearest_mode = arguments.option(get_args(NearestMode))
_check_roi = arguments.several(arguments.between(-1e4, 1e4), 4)
_check_scale = arguments.interval(arguments.between(0))


def _size_or_side(what: str, value: Any) -> SizeLike:
    sides = arguments.one_or_several(arguments.side, 1, 2)(what, value)
    if isinstance(sides, int):
        return sides
    return sides[0] if len(sides) == 1 else (sides[0], sides[1])


def fitted(size: Size, shorter: int | None, max_size: int | None) -> Size:
    """`size` with its shorter side at `shorter` and its longer capped, as in torchvision.

    Without `shorter`, the longer side becomes `max_size`.
    """
    samplers.check_size(size)
    short, long = sorted(size)
    if shorter is not None:
        short, long = shorter, int(shorter * long / short)
    if max_size is not None and (shorter is None or long > max_size):
        short, long = max(1, int(max_size * short / long)), max_size
    return Size(long, short) if size.width <= size.height else Size(short, long)


@checked_op
class Resize(GeometricOp, Translatable):
    """Resize the image. The defaults give what Pillow and torchvision give.

    Args:
        size: The output's (height, width). One number is the length of the shorter side, with the
            aspect ratio kept. None makes `max_size` the length of the longer side.
        interpolation: "bilinear", "bicubic", "lanczos", "area" or "nearest", or the same as a
            constant of torchvision's or Pillow's.
        antialias: Widen the filter when shrinking, as Pillow does. "area" and "nearest" ignore it.
        coordinates: Where output pixels lie in the input, by ONNX's names: "half_pixel" (as with
            None), "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn" or
            "tf_crop_and_resize".
        roi: For "tf_crop_and_resize", the region (top, left, bottom, right) as shares of the image.
        nearest_mode: How "nearest" rounds: "floor", "ceil", "round_prefer_floor" or
            "round_prefer_ceil". None is the last, or "floor" with asymmetric coordinates,
            "tf_half_pixel_for_nn" or the two older flags.
        extrapolation_value: The value where `roi` reaches outside the image.
        max_size: With one number as `size`, the most for the longer side. None sets no limit.
        half_pixel_centers: An older flag, used without `coordinates`. True is "half_pixel", unless
            the interpolation is "nearest". That case and False are "asymmetric".
        align_corners: An older flag for "align_corners", used without `coordinates`. It gives way
            only to a `half_pixel_centers` that means "half_pixel".
        pillow_order: Resize the height first where Pillow 13 does. With "bicubic" and "lanczos"
            the order shows at sharp edges.

    Example:
        >>> ops.Resize(15)(np.zeros((30, 60, 3), np.uint8)).shape
        (15, 30, 3)
        >>> ops.Resize((8, 8), "bicubic")(np.zeros((30, 60, 3), np.uint8)).shape
        (8, 8, 3)
    """

    _fusion_kind = fusion.RESIZE
    size: SizeLike | None = checked(optional(_size_or_side))
    interpolation: Interpolation = checked(arguments.interpolation(), default="bilinear")
    _: KW_ONLY
    antialias: bool = checked(checks.flag, default=True)
    coordinates: Coordinates | None = checked(optional(_check_coordinates), default=None)
    roi: tuple[float, float, float, float] | None = checked(optional(_check_roi), default=None)
    nearest_mode: NearestMode | None = checked(optional(_check_nearest_mode), default=None)
    extrapolation_value: float = checked(checks.number, default=0)
    max_size: int | None = checked(optional(arguments.side), default=None)
    half_pixel_centers: bool | None = checked(optional(checks.flag), default=None)
    align_corners: bool = checked(checks.flag, default=False)
    pillow_order: bool = checked(checks.flag, default=False)

    def __post_init__(self) -> None:
        coordinates = self._resample.coordinates
        if (coordinates == "tf_crop_and_resize") != (self.roi is not None):
            raise ArgumentError("Resize's roi and coordinates='tf_crop_and_resize' go together")
        if self.nearest_mode is not None and self.interpolation != "nearest":
            raise ArgumentError("Resize's nearest_mode needs interpolation='nearest'")
        if self.interpolation == "area" and coordinates != "half_pixel":
            raise ArgumentError(
                f"Resize's 'area' needs 'half_pixel' coordinates, not {coordinates!r}"
            )
        if self.size is None:
            if self.max_size is None:
                raise ArgumentTypeError("Resize needs a size, or max_size for the longer side")
        elif self.max_size and not (isinstance(self.size, int) and self.size < self.max_size):
            raise ArgumentError(
                f"Resize's max_size needs one number below it as size, not {self.size}"
            )

    @cached_property
    def _resample(self) -> Resample:
        """The move, but for its size where that depends on the image."""
        coordinates: str = self.coordinates or "half_pixel"
        legacy = False
        if not (self.coordinates or (self.half_pixel_centers and self.interpolation != "nearest")):
            legacy = self.align_corners or self.half_pixel_centers is not None
            if legacy:
                coordinates = "align_corners" if self.align_corners else "asymmetric"
        floors = legacy or coordinates in ("asymmetric", "tf_half_pixel_for_nn")
        nearest = "floor" if floors and self.interpolation == "nearest" else "round_prefer_ceil"
        return Resample(
            arguments.as_size(self.size or 1),
            self.interpolation,
            self.antialias,
            coordinates,
            self.nearest_mode or nearest,
            self.roi,
            self.extrapolation_value,
            pillow_order=self.pillow_order,
        )

    def infer(self, spec: ImageSpec) -> ImageSpec:
        samplers.check_dtype(self.interpolation, spec.dtype)
        if not isinstance(self.size, tuple):
            return super().infer(spec)
        return replace(spec, size=Size(*self.size))

    def warp(self, size: Size, params: None) -> Resample:
        if not isinstance(self.size, tuple):
            return Resample(fitted(size, self.size, self.max_size), *self._resample[1:])
        return self._resample

    @property
    def _fusion(self) -> fusion.Fusion:
        return super()._fusion._replace(merges=merge_warps.may_merge(self._resample))


@checked_op
class RandomResizedCrop(FilteredOp):
    """Crop a random window and resize it, with torchvision's distribution.

    Of a JPEG, only the window is decoded.

    Args:
        size: The output's (height, width), or one number for a square.
        scale: The range of the window's share of the area, which is drawn uniformly.
        ratio: The range of its width over its height, which is drawn log-uniformly.
        interpolation: "bilinear", "bicubic", "lanczos", "area" or "nearest", or the same as a
            constant of torchvision's or Pillow's.
        max_attempts: How many windows are tried. If none fits, the largest centred one within
            `ratio` is taken.
        antialias: Widen the filter when shrinking, as Pillow does. "area" and "nearest" ignore it.
        pillow_order: Resize the height first where Pillow 13 does. With "bicubic" and "lanczos"
            the order shows at sharp edges.

    Example:
        >>> ops.RandomResizedCrop(16, scale=(0.5, 1))(np.zeros((30, 60, 3), np.uint8)).shape
        (16, 16, 3)
    """

    _fusion_kind = fusion.RESIZE._replace(merges=False)  # Models were trained on these pixels.
    size: SizeLike = checked(arguments.size)
    scale: tuple[float, float] = checked(_check_scale, default=(0.08, 1.0))
    ratio: tuple[float, float] = checked(arguments.factors, default=(3 / 4, 4 / 3))
    interpolation: Interpolation = checked(arguments.interpolation(), default="bilinear")
    max_attempts: int = 10
    _: KW_ONLY
    antialias: bool = checked(checks.flag, default=True)
    pillow_order: bool = checked(checks.flag, default=False)

    def __post_init__(self) -> None:
        if isinstance(self.max_attempts, bool):  # Where torchvision has `antialias`.
            raise ArgumentTypeError(
                f"{self.name}'s fifth argument is max_attempts, a whole number",
                f"write antialias={self.max_attempts}",
            )
        arguments.validate_fields(self, max_attempts=arguments.at_least(1))
        checks.positive(f"the upper end of {self.name}'s scale", self.scale[1])

    @cached_property
    def _resample(self) -> Resample:
        size = arguments.as_size(self.size)
        return Resample(size, self.interpolation, self.antialias, pillow_order=self.pillow_order)

    @cached_property
    def _log_ratio(self) -> tuple[float, float]:
        return math.log(self.ratio[0]), math.log(self.ratio[1])

    def infer(self, spec: ImageSpec) -> ImageSpec:
        return replace(super().infer(spec), size=self._resample.size)

    def draw(self, rng: Rng, size: Size) -> Window:
        (rows, columns), scale, log_ratio = size, self.scale, self._log_ratio
        for _ in arguments.attempts("max_attempts", self.max_attempts):
            area = rows * columns * rng.uniform(scale[0], scale[1])
            ratio = math.exp(rng.uniform(log_ratio[0], log_ratio[1]))
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < height <= rows and 0 < width <= columns:
                top = rng.integers(rows - height + 1)
                return Window(top, rng.integers(columns - width + 1), height, width)
        height, width = size
        if columns < rows * self.ratio[0]:
            height = max(1, round(columns / self.ratio[0]))
        elif columns > rows * self.ratio[1]:
            width = max(1, round(rows * self.ratio[1]))
        return Window((rows - height) // 2, (columns - width) // 2, height, width)

    def warp(self, size: Size, params: Window) -> MovePair:
        return MovePair(params, self._resample)

    def _plan_each(self, bulk: BulkWindows, draw_id: int) -> bool:
        if not self._inherits(RandomResizedCrop, "draw", "warp"):
            return super()._plan_each(bulk, draw_id)
        windows = self._draw_all(bulk.keys, draw_id, bulk.sizes)
        bulk.crop(windows[:, 0], windows[:, 1], windows[:, 2:])
        return bulk.resize(self._resample, self._resample.size)

    def _draw_all(self, keys: Keys, draw_id: int, sizes: Array) -> Array:
        """`draw` for many images."""
        ranges = self.scale, self._log_ratio
        windows, left = draw_windows(keys, draw_id, sizes, ranges, self.max_attempts)
        for n in left:
            windows[n] = self.draw(Rng(int(keys[n]), draw_id), Size(*sizes[n].tolist()))[:4]
        return windows
