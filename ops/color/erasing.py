"""RandomErasing: covers a rectangle of the image. It leaves masks, boxes and keypoints alone."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.geometry import Fill, Region, Size
from dataflow.core.rng import Rng
from dataflow.kernels.color.mix import normal_noise
from dataflow.kernels.pixels import FLOAT32, UINT8, fill_pixel
from dataflow.ops import arguments
from dataflow.ops.arguments import checked, checked_op, interval, probability
from dataflow.ops.color.basic import ColorOp
from dataflow.ops.engine.lazy_image import LazyImage
from dataflow.ops.image import ImageSpec

_ATTEMPTS = 10


class Patch(NamedTuple):
    region: Region
    noise_key: int


def _value(what: str, value: Any) -> Fill | str:
    if isinstance(value, str):
        return checks.one_of(what, value, ("random",))
    return arguments.fill(what, value)


@checked_op
class RandomErasing(ColorOp):
    """Cover a random rectangle of some images. It usually follows `Normalize`.

    Args:
        p: The probability that the op applies to an image.
        scale: The range of the rectangle's share of the area, which is drawn uniformly.
        ratio: The range of its height over its width, which is drawn log-uniformly.
        value: What covers it, in the image's units: one number, one for each channel, or "random",
            which is standard normal noise, or any level for uint8.
        inplace: Accepted as in torchvision, and ignored.

    Example:
        >>> int(ops.RandomErasing(p=1, value=9)(np.zeros((30, 60, 3), np.uint8), seed=0).max())
        9
    """

    p: float = checked(probability, default=0.5)
    scale: tuple[float, float] = checked(interval(probability), default=(0.02, 0.33))
    ratio: tuple[float, float] = checked(arguments.factors, default=(0.3, 3.3))
    value: float | tuple[float, ...] | Literal["random"] = checked(_value, default=0.0)
    inplace: bool = checked(checks.flag, default=False)

    def infer(self, spec: ImageSpec) -> ImageSpec:
        spec.require((UINT8, FLOAT32, np.float16))
        return spec if self.value == "random" else spec.require_fill(self.value)

    def draw(self, rng: Rng, size: Size) -> Patch | bool:
        if rng.random() >= self.p:
            return False
        rows, columns = size
        for _ in range(_ATTEMPTS):
            area = rows * columns * rng.uniform(*self.scale)
            ratio = math.exp(rng.uniform(*map(math.log, self.ratio)))
            height, width = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if height < rows and width < columns:
                top, left = rng.integers(rows - height + 1), rng.integers(columns - width + 1)
                return height * width > 0 and Patch((top, left, height, width), rng.bits())
        return False

    def _adjust(self, image: LazyImage, params: Patch) -> None:
        dtype, channels = image.pixel_type()
        _, _, height, width = params.region
        if self.value == "random":
            # Planar, since that is the layout into which it is nearly always copied.
            values = _noise(params.noise_key, (channels, height, width), dtype).transpose(1, 2, 0)
        else:
            pixel = fill_pixel(self.value, np.empty((0, 0, channels), dtype))
            values = np.broadcast_to(pixel, (height, width, channels))
        image.paint(params.region, values)


def _noise(key: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    if dtype == UINT8:
        return Rng(key).generator().integers(0, 256, shape, UINT8)
    return normal_noise(key, shape).astype(dtype, copy=False)
