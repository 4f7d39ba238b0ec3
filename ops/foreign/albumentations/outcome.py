"""What is known of a pipeline's result before it runs."""

from __future__ import annotations

from typing import Any

import numpy as np

from dataflow.core.geometry import Size
from dataflow.ops.foreign.albumentations.classes import opened, own_name
from dataflow.ops.foreign.albumentations.steps import MOVES, RECORDERS, RESIZES

# Steps that cannot turn a difference of one grey level into a larger one.
_KEEP_DIFFERENCES = {*MOVES, "Normalize", "ToFloat", "ToTensorV2", "InvertImg", "RGBShift"}
_TO_FLOATS = ("Normalize", "ToFloat")
_KEEP_SIZE = RECORDERS.keys() - MOVES.keys() - RESIZES.keys() | {"HorizontalFlip", "VerticalFlip"}
_KEEP_SQUARES = {*_KEEP_SIZE, "RandomRotate90", "Transpose", "D4", "SquareSymmetry"}


def needs_exact_resize(pipeline: Any) -> bool:
    """Whether a step after a resize could enlarge the one level by which ours may differ."""
    names = [own_name(step) for step in opened(pipeline)]
    first = next((place for place, name in enumerate(names) if name in RESIZES), len(names))
    return not _KEEP_DIFFERENCES.issuperset(names[first + 1 :])


def _in_turn(pipeline: Any) -> list[Any]:
    return list(pipeline) if own_name(pipeline) == "Compose" and pipeline.p >= 1 else [pipeline]


def ends_in_tensor(pipeline: Any) -> bool:
    """Whether the last step of every call is ToTensorV2."""
    last = _in_turn(pipeline)[-1]
    return own_name(last) == "ToTensorV2" and bool(last.p >= 1)


def certain_result(pipeline: Any) -> tuple[Size, np.dtype[Any]] | None:
    """The size and dtype that every uint8 RGB image gets, if all the steps are known."""
    size, dtype = None, np.dtype("uint8")
    steps = _in_turn(pipeline)
    for step in steps[:-1] if ends_in_tensor(pipeline) else steps:
        possible = {own_name(one) for one in opened(step)}
        if not possible <= (RECORDERS if dtype == np.uint8 else MOVES).keys():
            return None
        certain = own_name(step) if step.p >= 1 else None
        is_square = size is not None and size.height == size.width
        if certain in _TO_FLOATS and getattr(step, "normalization", "standard") == "standard":
            dtype = step.apply(np.zeros((1, 1, 3), np.uint8)).dtype  # Its arguments decide.
        elif not possible.isdisjoint(_TO_FLOATS):
            return None
        elif certain in ("RandomResizedCrop", "RandomSizedCrop"):
            size = Size(*step.size)
        elif certain in ("Resize", "CenterCrop", "RandomCrop"):
            size = Size(step.height, step.width)
        elif not possible <= (_KEEP_SQUARES if is_square else _KEEP_SIZE):
            size = None
    return None if size is None else (size, dtype)
