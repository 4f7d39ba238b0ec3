"""How an op draws when it stands in for a transform: from the generator that the transform uses.

People seed twice to give an image and its mask one crop, and the mask may go to the original. So
geometry takes the very numbers that the original takes. Other ops take one number as their key.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from functools import partial
from typing import Any

from dataflow.core.geometry import Orientation, Size, Window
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
    if not op._draw_count:
        return partial(op._record, draw_id=0)
    if name in _FLIPS:
        return partial(_flip, transform.p, _FLIPS[name])
    if name in ("RandomResizedCrop", "timm.RandomResizedCropAndInterpolation"):
        return partial(_resized_crop, transform, op._parts or (op,))
    if is_geometric(op):
        return None
    from_torch = torchvision_name(transform) and (is_v2(transform) or name not in _V1_FROM_PYTHON)
    return partial(_keyed, op, _torch_bits if from_torch else partial(random.getrandbits, 64))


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


def _resized_crop(transform: Any, crops: tuple[Any, ...], annotated: ImageWithTargets) -> None:
    """`crops` has an op for each filter that the transform chooses from."""
    window = Window(*transform.get_params(_sized(annotated.size), transform.scale, transform.ratio))
    chooses = isinstance(transform.interpolation, list | tuple)
    (random.choice(crops) if chooses else crops[0])._record_params(annotated, window)


def _sized(size: Size) -> Any:
    """A tensor of that size, without pixels."""
    import torch

    return torch.empty((0, *size))
