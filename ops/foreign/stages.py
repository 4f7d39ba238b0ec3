"""Runs a sequence of transforms on what foreign code holds, with each known stretch fused.

A stretch is planned when the type of its input is first seen. So a step that we do not know costs
only itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dataflow.core.arrays import Allocate
from dataflow.errors import DataflowError
from dataflow.ops.base import Op
from dataflow.ops.deferred import defer_pixels, is_deferred
from dataflow.ops.foreign import draws, held
from dataflow.ops.foreign.equivalents import Form, label
from dataflow.ops.foreign.forms import FormTracker, scales_itself
from dataflow.ops.foreign.held import Kind
from dataflow.ops.foreign.replacement import Replacement
from dataflow.ops.image import ImageOp

_LIKELY = [Kind("PIL", 3), Kind("Tensor", 3), Kind("Image", 3)]


class _Stage(NamedTuple):
    end: int  # The index of the first step after it.
    records: list[draws.Record]
    form: Form  # Of its result.
    lone_move: bool  # A deferred image records such a step itself, and stays deferred.

    def run(self, value: Any, kind: Kind, allocate: Allocate) -> Any:
        image = held.open_lazily(value, kind)
        work = draws.Work(0, [image], [])
        work.keeps_info = self.form == "PIL"
        for record in self.records:
            record(work)
        if self.form == "PIL":
            return defer_pixels(image.array(), value if work.keeps_info else None)
        tensor = held.to_tensor(held.planes(image, allocate))
        if self.form == "Tensor":
            return tensor
        from torchvision import tv_tensors

        return tensor.as_subclass(tv_tensors.Image)


class Stages(Replacement):
    """`as_they_are` has, for each of `steps`, what to call where that is not fused."""

    def __init__(self, steps: Sequence[Any], as_they_are: Sequence[Any]) -> None:
        self._steps, self._as_they_are = steps, as_they_are
        self._planned: dict[tuple[int, Kind], _Stage | None] = {}

    def __call__(self, *given: Any, **named: Any) -> Any:
        return NotImplemented if named or len(given) != 1 else self.into(given[0], np.empty)

    def into(self, value: Any, allocate: Allocate) -> Any:
        index, count = 0, len(self._steps)
        while index < count:
            kind = held.kind_of(value)
            stage = kind and self._stage(index, kind)
            if not (kind and stage) or (stage.lone_move and is_deferred(value)):
                value, index = self._as_they_are[index](value), index + 1
                continue
            try:
                value = stage.run(value, kind, allocate if stage.end == count else np.empty)
            except DataflowError:  # The library may accept the image, or else has its own error.
                for step in self._as_they_are[index : stage.end]:
                    value = step(value)
            index = stage.end
        return value

    def _stage(self, start: int, kind: Kind) -> _Stage | None:
        key = start, kind
        if key not in self._planned:
            self._planned[key] = _plan(self._steps, start, kind)
        return self._planned[key]

    def stretches(self) -> list[tuple[bool, str]]:
        """Whether each stretch is fused, and its name, for the types that are most likely."""
        found, index, kinds = [], 0, _LIKELY
        while index < len(self._steps):
            stage = next(filter(None, (self._stage(index, kind) for kind in kinds)), None)
            end = stage.end if stage else index + 1
            found.append((stage is not None, "+".join(map(label, self._steps[index:end]))))
            index, kinds = end, _LIKELY[1:] if stage and stage.form != "PIL" else kinds
        return found

    def describe(self) -> str:
        parts = (f"fused {n}" if fused else f"{n} as it is" for fused, n in self.stretches())
        return ", ".join(parts)


def is_fusable(step: Any) -> bool:
    """Whether it can be part of a stretch on a Pillow image."""
    return draws.part_recorder(step, "PIL") is not None


def _plan(steps: Sequence[Any], start: int, kind: Kind) -> _Stage | None:
    """The longest stretch from `start` that our ops compute, if that gains anything."""
    tracker = FormTracker("PIL" if kind.form == "Array" else kind.form)
    ops: list[Op] = []
    records: list[draws.Record] = []
    end, form = start, tracker.form
    for step in steps[start:]:
        if not tracker.is_valid(step, on_array=kind.form == "Array" and end == start):
            break
        if (found := tracker.ops_for(step, converts_again=True)) is None:
            break
        added = list(filter(None, (draws.recorder(step, op, tracker.form) for op in found)))
        if len(added) < len(found) or not all(map(_records_on_image, found)):
            break
        if not held.accepts(ops + found, kind.channels):
            break
        if found and scales_itself(found[0], ops):
            ops, records = ops[:-1], records[:-1]
        ops, records, end, form = ops + found, records + added, end + 1, tracker.form
    converts = form != "PIL" and kind.form in ("PIL", "Array")
    if not (converts or any(op._fusion.interpolations or not op._fusion.geometric for op in ops)):
        return None
    return _Stage(end, records, form, form == "PIL" and len(ops) == 1 and ops[0]._fusion.geometric)


def _records_on_image(op: Op) -> bool:
    if op._parts:
        return all(map(_records_on_image, op._parts))
    return isinstance(op, ImageOp) or op.name in ("NoOp", "CacheImage")
