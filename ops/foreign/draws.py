"""How an op draws when it stands in for a transform: from the generator that the transform uses.

People seed twice to give an image and its mask one crop, and the mask may go to the original. So
geometry takes the very numbers that the original takes. Other ops take one number as their key.
"""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from dataflow.core.geometry import Orientation
from dataflow.ops.base import Op
from dataflow.ops.engine.image_with_targets import ImageWithTargets
from dataflow.ops.foreign.equivalents import is_v2, step_name, torchvision_name
from dataflow.ops.image import GeometricOp

Record = Callable[[ImageWithTargets], None]

_V1_FROM_PYTHON = ("RandomChoice", "RandomOrder")
_FLIPS = {
    "RandomHorizontalFlip": Orientation(False, True, False),
    "RandomVerticalFlip": Orientation(True, False, False),
}


def recorder(transform: Any, op: Op) -> Record | None:
    """What adds `op` to an image's pending work. None if only the transform can make its draws."""
    name = step_name(transform)
    if _resizes_to_nearest(op):
        return None
    if not op._draw_count:
        return partial(op._record, draw_id=0)
    if name in _FLIPS:
        return partial(_flip, transform.p, _FLIPS[name])
    if name == "RandomResizedCrop":
        log_ratio = sys.modules["torch"].tensor(transform.ratio).log().tolist()
        return partial(_resized_crop, (op,), False, partial(_TorchCropDraws, log_ratio))
    if name == "timm.RandomResizedCropAndInterpolation":
        chooses = isinstance(transform.interpolation, list | tuple)
        return partial(_resized_crop, op._parts or (op,), chooses, _TimmCropDraws)
    if is_geometric(op):
        return None
    from_torch = torchvision_name(transform) and (is_v2(transform) or name not in _V1_FROM_PYTHON)
    return partial(_keyed, op, _torch_bits if from_torch else partial(random.getrandbits, 64))


def _resizes_to_nearest(op: Op) -> bool:
    """Pillow is quick at that, and breaks ties its own way, which a user's masks would show."""
    nearest = isinstance(op, GeometricOp) and getattr(op, "interpolation", None) == "nearest"
    return nearest or any(map(_resizes_to_nearest, op._parts))


def is_geometric(op: Op) -> bool:
    return isinstance(op, GeometricOp) or any(map(is_geometric, op._parts))


def _keyed(op: Op, bits: Callable[[], int], annotated: ImageWithTargets) -> None:
    annotated.key = bits()
    op._record(annotated, 0)


def _torch_bits() -> int:
    import torch

    return int(torch.empty((), dtype=torch.int64).random_())


def _flip(p: float, flip: Orientation, annotated: ImageWithTargets) -> None:
    import torch

    if torch.rand(1).item() < p:
        annotated.move(flip)


def _resized_crop(
    crops: tuple[Any, ...], chooses: bool, draws: Callable[[], Any], annotated: ImageWithTargets
) -> None:
    """`crops` has an op for each filter that the transform chooses from."""
    window = crops[0].draw(draws(), annotated.size)
    (random.choice(crops) if chooses else crops[0])._record_params(annotated, window)


class _TimmCropDraws:
    """In place of an `Rng`. Our crop asks for its numbers in the order in which timm's does."""

    uniform, integers = staticmethod(random.uniform), staticmethod(random.randrange)


class _TorchCropDraws:
    """The same for torchvision, whose own `get_params` can take as long as the decoding."""

    def __init__(self, log_ratio: list[float]) -> None:
        self._torch = sys.modules["torch"]
        self._cell, self._log_ratio, self._ratio_is_next = self._torch.empty(1), log_ratio, False

    def uniform(self, low: float, high: float) -> float:
        is_ratio, self._ratio_is_next = self._ratio_is_next, not self._ratio_is_next
        if is_ratio:  # torchvision takes the logarithms and the power in float32.
            return math.log(self._cell.uniform_(*self._log_ratio).exp_().item())
        return float(self._cell.uniform_(low, high).item())

    def integers(self, count: int) -> int:
        return int(self._torch.randint(count, (1,)).item())
