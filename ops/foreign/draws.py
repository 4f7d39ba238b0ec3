"""How an op draws when it stands in for a transform: from the generator that the transform uses.

People seed twice to give an image and its mask one crop, and the mask may go to the original. So
geometry takes the very numbers that the original takes, and so do torchvision's simple colour
steps. Other ops take one number as their key.
"""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from dataflow.core.geometry import Orientation
from dataflow.ops.arguments import as_size
from dataflow.ops.base import Op
from dataflow.ops.color.basic import ChanceOp
from dataflow.ops.color.jitter import ADJUSTMENTS
from dataflow.ops.engine.image_with_targets import ImageWithTargets
from dataflow.ops.foreign.equivalents import is_v2, step_name, torchvision_name
from dataflow.ops.image import GeometricOp

Record = Callable[[ImageWithTargets], None]

_V1_FROM_PYTHON = ("RandomChoice", "RandomOrder")
_FLIPS = {
    "RandomHorizontalFlip": Orientation(False, True, False),
    "RandomVerticalFlip": Orientation(True, False, False),
}


# While this is true, the global generators must end as the originals would leave them, since a
# sampler may draw next. A step whose op would take a key then runs as it is.
THEIR_NUMBERS_ONLY = ContextVar("their_numbers_only", default=False)


def recorder(transform: Any, op: Op) -> Record | None:
    """What adds `op` to an image's pending work. None if only the transform can make its draws."""
    if _resizes_to_nearest(op):
        return None
    record = _with_their_numbers(transform, op)
    if record is not None or is_geometric(op) or THEIR_NUMBERS_ONLY.get():
        return record
    name = step_name(transform)
    from_torch = torchvision_name(transform) and (is_v2(transform) or name not in _V1_FROM_PYTHON)
    return partial(_keyed, op, _torch_bits if from_torch else partial(random.getrandbits, 64))


def _with_their_numbers(transform: Any, op: Op) -> Record | None:
    name = step_name(transform)
    if name == "RandomApply":
        return _applied_by_chance(transform, op)
    if not op._draw_count:
        return partial(op._record, draw_id=0)
    if name in _FLIPS:
        return partial(_flip, transform.p, _FLIPS[name])
    if name == "RandomResizedCrop" or (name == "RandomErasing" and vars(op)["value"] != "random"):
        log_ratio = sys.modules["torch"].tensor(transform.ratio).log().tolist()
        return partial(_drawn, (op,), False, partial(_TorchBoxDraws, log_ratio))
    if name == "timm.RandomResizedCropAndInterpolation":
        chooses = isinstance(transform.interpolation, list | tuple)
        return partial(_drawn, op._parts or (op,), chooses, _TimmCropDraws)
    if torchvision_name(transform) and (isinstance(op, ChanceOp) or name == "GaussianBlur"):
        return partial(_drawn, (op,), False, _TorchDraws)
    if name == "RandomCrop":
        return partial(_crop, op, is_v2(transform))
    return partial(_jitter, op) if name == "ColorJitter" else None


def _applied_by_chance(transform: Any, op: Any) -> Record | None:
    ops = [part for part in op.transforms if part.name != "CacheImage"]
    if [part.name for part in ops] != list(map(step_name, transform.transforms)):
        return None
    records = list(map(_with_their_numbers, transform.transforms, ops))
    return None if None in records else partial(_all_or_none, transform.p, records)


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
    if _TorchDraws.random() < p:
        annotated.move(flip)


def _all_or_none(p: float, records: list[Any], annotated: ImageWithTargets) -> None:
    if _TorchDraws.random() < p:
        for record in records:
            record(annotated)


def _crop(op: Any, axes_apart: bool, annotated: ImageWithTargets) -> None:
    """Where there is no choice, v2 leaves out an axis's draw, and v1 only both together."""
    canvas, crop, draws = op._canvas(annotated.size), as_size(op.size), _TorchDraws()
    counts = canvas.height - crop.height + 1, canvas.width - crop.width + 1
    top, left = (
        draws.integers(count) if (count if axes_apart else max(counts)) > 1 else 0
        for count in counts
    )
    op._record_params(annotated, (canvas.top + top, canvas.left + left))


def _jitter(op: Any, annotated: ImageWithTargets) -> None:
    order, draws = sys.modules["torch"].randperm(len(ADJUSTMENTS)).tolist(), _TorchDraws()
    ranges = ((name, getattr(op, name)) for name in ADJUSTMENTS)
    steps = [limits and (name, draws.uniform(*limits)) for name, limits in ranges]
    op._record_params(annotated, [steps[index] for index in order if steps[index]])


def _drawn(
    ops: tuple[Any, ...], chooses: bool, draws: Callable[[], Any], annotated: ImageWithTargets
) -> None:
    """`ops` has one for each filter that the transform chooses from."""
    params = ops[0].draw(draws(), annotated.size)
    (random.choice(ops) if chooses else ops[0])._record_params(annotated, params)


class _TimmCropDraws:
    """In place of an `Rng`. Our crop asks for its numbers in the order in which timm's does."""

    uniform, integers = staticmethod(random.uniform), staticmethod(random.randrange)


class _TorchDraws:
    """The same for torchvision, whose own `get_params` can take as long as the decoding."""

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]
        self._cell = self._torch.empty(1)

    @staticmethod
    def random() -> float:
        return float(sys.modules["torch"].rand(1).item())

    def uniform(self, low: float, high: float) -> float:
        return float(self._cell.uniform_(low, high).item())

    def integers(self, count: int) -> int:
        return int(self._torch.randint(count, (1,)).item())


class _TorchBoxDraws(_TorchDraws):
    """For a box, whose area and ratio are drawn in turn."""

    def __init__(self, log_ratio: list[float]) -> None:
        super().__init__()
        self._log_ratio, self._ratio_is_next = log_ratio, False

    def uniform(self, low: float, high: float) -> float:
        is_ratio, self._ratio_is_next = self._ratio_is_next, not self._ratio_is_next
        if is_ratio:  # torchvision takes the logarithms and the power in float32.
            return math.log(self._cell.uniform_(*self._log_ratio).exp_().item())
        return super().uniform(low, high)

    def bits(self) -> int:
        """The key of an erased box's noise. One with a plain colour needs none."""
        return 0
