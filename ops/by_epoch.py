"""Ops that change with the epoch."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from dataflow.core import checks
from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec
from dataflow.errors import ArgumentError, ArgumentTypeError
from dataflow.ops.arguments import HashableDict
from dataflow.ops.base import Op, OpInput, OpLike, RowFunction, infer
from dataflow.ops.control import Compose, NoOp, as_ops, either_row


@dataclass(frozen=True)
class ByEpoch(Op):
    """Run the ops of the latest epoch reached: progressive resizing, or an augmentation that ends.

    Each list is fused with the ops around it, as if it stood in their map alone. The lists must
    give the same columns in the same layout. Sizes and dtypes may differ.

    Args:
        schedule: For each epoch at which the ops change, the ops or functions from then on. An
            empty list does nothing, and so do the epochs before the first.

    Example:
        >>> grow = ops.ByEpoch({0: [ops.RandomResizedCrop(16)], 2: [ops.RandomResizedCrop(32)]})
        >>> with df.ImageFolder("images").map(grow).batch(48).loader(num_workers=0) as loader:
        ...     [batch["image"].shape[1] for epoch in range(3) for batch in loader]
        [16, 16, 32]
    """

    schedule: Mapping[int, Sequence[OpLike]]

    def __post_init__(self) -> None:
        if not isinstance(self.schedule, Mapping):
            raise ArgumentTypeError(f"ByEpoch needs epochs and their ops, not {self.schedule!r}")
        if not self.schedule:
            raise ArgumentError("ByEpoch needs at least one epoch and its ops")
        given = {checks.whole_number("ByEpoch's epoch", e, 0): o for e, o in self.schedule.items()}
        object.__setattr__(self, "_given", given)
        lists = {e: _checked(o) for e, o in sorted({0: (), **given}.items())}
        object.__setattr__(self, "schedule", HashableDict(lists))
        object.__setattr__(self, "_parts", tuple(Compose(o or [NoOp()]) for o in lists.values()))

    def _after(self, earlier: Sequence[Op], batched: bool) -> ByEpoch:
        """Itself, with other libraries' transforms translated for what `earlier` ops give."""
        return ByEpoch({e: _checked(o, earlier, batched) for e, o in vars(self)["_given"].items()})

    def _stage(self, epoch: int) -> int:
        """The number of the list that runs in an epoch."""
        return bisect.bisect_right(list(self.schedule), epoch) - 1

    @property
    def _draw_count(self) -> int:
        """Only one list runs in an epoch, so they all start at the same id."""
        return max(part._draw_count for part in self._parts)

    def describe(self) -> str:
        lists = (", ".join(op.describe() for op in part._parts) for part in self._parts)
        stages = (f"{epoch}: [{ops}]" for epoch, ops in zip(self.schedule, lists, strict=True))
        return f"ByEpoch({'; '.join(stages)})"

    def _infer_row(self, op_input: OpInput) -> RowSpec:
        return reduce(either_row, (infer(part, op_input) for part in self._parts))

    def _columns_after(self, op_input: OpInput) -> tuple[str, ...]:
        return self._parts[0]._columns_after(op_input)

    def _bind(self, op_input: OpInput) -> RowFunction:
        functions = [part._bind(op_input) for part in self._parts]

        def run(row: Row) -> None:
            functions[self._stage(row.context.known_epoch())](row)

        return run


def _checked(listed: Any, earlier: Sequence[Op] = (), batched: bool = False) -> tuple[Op, ...]:
    if isinstance(listed, list | tuple) and all(isinstance(op, Op) for op in listed):
        return tuple(listed)  # Such as the ops that a pass has made.
    return as_ops(listed, earlier, batched)


@dataclass(frozen=True)
class _UnusedDraws(NoOp):
    """Follows a list that draws less than the longest, so that later ops keep their draw ids."""

    name = "NoOp"
    count: int

    @property
    def _draw_count(self) -> int:
        return self.count

    def describe(self) -> str:
        return "NoOp()"


def ops_in_epoch(ops: Iterable[Op], epoch: int) -> tuple[Op, ...]:
    """`ops` with each `ByEpoch` replaced by that epoch's list. Every op keeps its draw id."""
    found: list[Op] = []
    for op in ops:
        if isinstance(op, ByEpoch):
            chosen = op._parts[op._stage(epoch)]
            found += ops_in_epoch(chosen._parts, epoch)
            if unused := op._draw_count - chosen._draw_count:
                found.append(_UnusedDraws(unused))
        elif type(op) is Compose and epochs_of_change(op._parts):
            found += ops_in_epoch(op._parts, epoch)
        else:
            found.append(op)
    return tuple(found)


def epochs_of_change(ops: Iterable[Any]) -> list[int]:
    """The epochs at which `ops_in_epoch` gives new ops. Empty if it has nothing to replace."""
    epochs: set[int] = set()
    for op in ops:
        if isinstance(op, ByEpoch) or type(op) is Compose:
            epochs.update(getattr(op, "schedule", ()), epochs_of_change(op._parts))
    return sorted(epochs)
