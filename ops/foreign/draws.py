"""How an op draws when it stands in for a transform: it takes the very numbers that that takes.

People seed twice to give an image and its mask one crop, and the mask may go to the original. A
sampler may draw next, too. So a step whose draws we cannot repeat runs as it is.
"""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from dataflow.core.geometry import Orientation, Size
from dataflow.ops.arguments import as_size
from dataflow.ops.base import Op
from dataflow.ops.color.basic import ChanceOp
from dataflow.ops.color.jitter import ADJUSTMENTS
from dataflow.ops.engine.image_with_targets import ImageWithTargets
from dataflow.ops.foreign import info
from dataflow.ops.foreign.equivalents import (
    CONTAINERS,
    Form,
    equivalent_op,
    is_v2,
    step_name,
    torchvision_name,
)
from dataflow.ops.foreign.libraries import policy_draws
from dataflow.ops.image import GeometricOp


class Work(ImageWithTargets):
    """An image with its pending work, and whether Pillow's steps would have kept its `info`."""

    __slots__ = ("keeps_info",)
    keeps_info: bool


Record = Callable[[Work], None]
Draw = Callable[[Size], Any]  # Gives an op's `params`.

_BY_CHANCE = ("open_clip.color_jitter", "open_clip.gray_scale")
_FLIPS = {
    "RandomHorizontalFlip": Orientation(False, True, False),
    "RandomVerticalFlip": Orientation(True, False, False),
}


def recorder(transform: Any, op: Op, form: Form) -> Record | None:
    """What adds `op` to an image's pending work. None if only the transform can make its draws."""
    name = step_name(transform)
    if _resizes_to_nearest(op):
        return None
    if name in (*CONTAINERS, *_BY_CHANCE):
        parts = [transform.transf] if name in _BY_CHANCE else transform.transforms
        records = [part_recorder(part, form) for part in parts]
        return None if None in records else partial(_chosen, _chooser(transform), records)
    if name in _FLIPS:
        return partial(_flip, transform.p, _FLIPS[name])
    if name == "timm.RandomResizedCropAndInterpolation":
        chooses = isinstance(transform.interpolation, list | tuple)
        return partial(_timm_crop, op._parts or (op,), chooses)
    if name == "timm.RandomErasing":
        return partial(_timm_erasing, transform)
    if name == "RandomErasing" and vars(op)["value"] == "random":
        return partial(_erasing_with_noise, op)
    draw = _draw_of(transform, op) if op._draw_count else None
    if op._draw_count and draw is None:
        return None
    return partial(_drawn, op, draw, info.loss_rule(transform, op) if form == "PIL" else None)


def part_recorder(transform: Any, form: Form) -> Record | None:
    op = equivalent_op(transform, form)
    return None if op is None else recorder(transform, op, form)


def _draw_of(transform: Any, op: Any) -> Draw | None:
    name = step_name(transform)
    if name in ("RandomResizedCrop", "RandomErasing"):
        log_ratio = sys.modules["torch"].tensor(transform.ratio).log().tolist()
        return lambda size: op.draw(_TorchBoxDraws(log_ratio), size)
    if torchvision_name(transform) and (isinstance(op, ChanceOp) or name == "GaussianBlur"):
        return lambda size: op.draw(_TorchDraws(), size)
    if name == "RandomCrop":
        return partial(_crop, op, is_v2(transform))
    return partial(_jitter, op) if name == "ColorJitter" else policy_draws.draw_of(transform, op)


def _drawn(op: Any, draw: Draw | None, loses_info: info.Rule | None, work: Work) -> None:
    params = None if draw is None else draw(work.size)
    if loses_info is not None and work.keeps_info:
        work.keeps_info = not loses_info(work.images[0], params)
    if draw is None:
        op._record(work, 0)
    else:
        op._record_params(work, params)


def _chooser(container: Any) -> Callable[[list[Any]], Sequence[Any]]:
    """What picks the parts that run, in their order."""
    name, torch = step_name(container), sys.modules["torch"]
    if name == "Compose":
        return lambda parts: parts
    if name == "RandomApply" or name in _BY_CHANCE:
        chance = random.random if name in _BY_CHANCE else _TorchDraws.random
        return lambda parts: parts if chance() < container.p else ()
    if not is_v2(container):
        return _shuffled if name == "RandomOrder" else partial(random.choices, weights=container.p)
    if name == "RandomOrder":
        return lambda parts: [parts[index] for index in torch.randperm(len(parts)).tolist()]
    weights = torch.tensor(container.p)
    return lambda parts: [parts[int(torch.multinomial(weights, 1))]]


def _shuffled(parts: list[Any]) -> list[Any]:
    random.shuffle(order := parts.copy())
    return order


def _chosen(choose: Callable[[list[Any]], Sequence[Any]], records: list[Any], work: Work) -> None:
    for record in choose(records):
        record(work)


def _resizes_to_nearest(op: Op) -> bool:
    """Pillow is quick at that, and breaks ties its own way, which a user's masks would show."""
    nearest = isinstance(op, GeometricOp) and getattr(op, "interpolation", None) == "nearest"
    return nearest or any(map(_resizes_to_nearest, op._parts))


def _flip(p: float, flip: Orientation, work: Work) -> None:
    if _TorchDraws.random() < p:
        work.move(flip)


def _crop(op: Any, axes_apart: bool, size: Size) -> tuple[int, int]:
    """Where there is no choice, v2 leaves out an axis's draw, and v1 only both together."""
    canvas, crop, draws = op._canvas(size), as_size(op.size), _TorchDraws()
    counts = canvas.height - crop.height + 1, canvas.width - crop.width + 1
    top, left = (
        draws.integers(count) if (count if axes_apart else max(counts)) > 1 else 0
        for count in counts
    )
    return canvas.top + top, canvas.left + left


def _jitter(op: Any, size: Size) -> list[Any]:
    order, draws = sys.modules["torch"].randperm(len(ADJUSTMENTS)).tolist(), _TorchDraws()
    ranges = ((name, getattr(op, name)) for name in ADJUSTMENTS)
    steps = [limits and (name, draws.uniform(*limits)) for name, limits in ranges]
    return [steps[index] for index in order if steps[index]]


def _timm_crop(ops: tuple[Any, ...], chooses: bool, work: Work) -> None:
    """`ops` has one for each filter that the transform chooses from."""
    params = ops[0].draw(_TimmCropDraws, work.size)
    (random.choice(ops) if chooses else ops[0])._record_params(work, params)


def _timm_erasing(erasing: Any, work: Work) -> None:
    canvas = _Canvas(work)
    erasing._erase(canvas, *canvas.shape, canvas.dtype)


def _erasing_with_noise(op: Any, work: Work) -> None:
    """v1 and v2 draw alike. For no box, `get_params` gives back the image."""
    if _TorchDraws.random() < op.p:
        canvas, v1 = _Canvas(work), sys.modules["torchvision.transforms"].RandomErasing
        top, left, height, width, noise = v1.get_params(canvas, op.scale, op.ratio)
        if noise is not canvas:
            canvas[:, top : top + height, left : left + width] = noise


class _Canvas:
    """In place of a (C, H, W) tensor. What a library writes to it is painted on the image."""

    def __init__(self, work: Work) -> None:
        self._image = work.images[0]
        dtype, channels = self._image.pixel_type()
        self.dtype, self.shape = getattr(sys.modules["torch"], dtype.name), (channels, *work.size)

    def __setitem__(self, box: tuple[slice, slice, slice], values: Any) -> None:
        _, rows, columns = box
        height, width = rows.stop - rows.start, columns.stop - columns.start
        if height and width:
            pixels = values.to(self.dtype).expand(-1, height, width).numpy().transpose(1, 2, 0)
            self._image.paint((rows.start, columns.start, height, width), pixels)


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
