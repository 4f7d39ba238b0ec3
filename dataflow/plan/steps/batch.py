"""Batch: consecutive samples as one row."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import Allocate
from dataflow.core.rng import derive
from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec
from dataflow.errors import ArgumentError, ArgumentTypeError, PlanError
from dataflow.ops.function import UserFunction
from dataflow.plan.batching.aspect_groups import ASPECT_EDGES, GroupedReader
from dataflow.plan.batching.collate import Collation, Collator, UserCollator
from dataflow.plan.node import Node, UnaryNode, walk
from dataflow.plan.reader import Batching, Reader, Request, Skipped, UnaryReader
from dataflow.plan.recovery import recover, replacement


@dataclass(frozen=True)
class Batch(UnaryNode):
    """Stacks arrays and numbers along a new first axis, and lists everything else."""

    method = "batch"
    n: int
    drop_last: bool = False
    pad: float | Mapping[str, float] | None = None
    lists: tuple[str, ...] | None = None
    collate: Callable[..., Mapping[str, Any]] | None = None
    group_by: Literal["aspect_ratio"] | tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "n", checks.whole_number("batch's size", self.n, 1))
        checks.flag("batch's drop_last", self.drop_last)
        fills = self.pad.values() if isinstance(self.pad, Mapping) else [self.pad]
        for fill in () if self.pad is None else fills:
            checks.number("batch's pad", fill)
        if self.lists is not None:
            object.__setattr__(self, "lists", checks.names("batch's lists", self.lists))
        if self.collate is not None and not callable(self.collate):
            raise ArgumentTypeError(f"batch's collate must be a function, not {self.collate!r}")
        if self.collate is not None and (self.pad is not None or self.lists):
            raise ArgumentError("batch's collate does all the work, so pad and lists cannot apply")
        if isinstance(self.group_by, list | tuple):
            edges = sorted(checks.positive("an edge of group_by", edge) for edge in self.group_by)
            object.__setattr__(self, "group_by", tuple(edges))
        elif self.group_by is not None:
            checks.one_of(
                "batch's group_by, unless it lists edges,", self.group_by, ["aspect_ratio"]
            )

    @property
    def draws(self) -> int:
        return self.child.draws + (self.collate is not None)

    def infer(self) -> RowSpec:
        if self.collate is None:
            return self._collation().spec()
        return replace(self.child.spec.rewritten(), batched=True)

    def open(self) -> Reader:
        child = self.child.open()
        if self.group_by is not None:
            if not self.child.sized or self.child.spec.batched:
                raise PlanError("batch's group_by needs single samples, and to know their number")
            edges = ASPECT_EDGES if isinstance(self.group_by, str) else self.group_by
            child = GroupedReader(child, self.n, edges, _image_names(self.child))
        batching = Batching(len(child), self.n, self.drop_last, self.group_by is not None)
        if self.collate is None:
            return _BatchReader(child, batching, partial(Collator, self._collation()))
        function, draw_id = UserFunction(self.collate), self.child.draws
        return _BatchReader(child, batching, lambda *_: UserCollator(function, draw_id))

    def describe(self) -> str:
        given = {"pad": self.pad, "lists": self.lists, "group_by": self.group_by}
        parts = [str(self.n), *["drop_last=True"] * self.drop_last]
        parts += [f"{name}={value!r}" for name, value in given.items() if value is not None]
        parts += [f"collate={UserFunction(self.collate).name}"] if self.collate else []
        return f"Batch({', '.join(parts)})"

    def _collation(self) -> Collation:
        row = self.child.spec.having(self.lists or ())
        lists = frozenset(self.lists or ())
        if isinstance(self.pad, Mapping):
            return Collation(row.having(self.pad), dict(self.pad), lists)
        if self.pad is None:
            return Collation(row, {}, lists)
        row = row.with_image()
        fills = {name: self.pad for name, spec in row.items() if spec.role == "image"}
        fills |= {name: spec.fill for name, spec in row.items() if spec.role == "mask"}
        if not fills:
            raise PlanError("batch's pad finds no image", "name the columns, as in pad={'x': 0}")
        return Collation(row, {n: fill for n, fill in fills.items() if n not in lists}, lists)


def _image_names(tree: Node) -> tuple[str, ...]:
    """What the image is called in `tree`, from its last name to its first."""
    names = (name for node in walk(tree) for name in node.spec.with_image().named("image"))
    return tuple(dict.fromkeys(names))


class _BatchReader(UnaryReader):
    def __init__(
        self,
        child: Reader,
        batching: Batching,
        new_collator: Callable[[int, Allocate], Collator | UserCollator],
    ) -> None:
        super().__init__(child)
        self.rule = batching
        self.new_collator = new_collator

    def __len__(self) -> int:
        whole, rest = divmod(self.rule.samples, self.rule.size)
        return whole + bool(rest and not self.rule.drop_last)

    def batching(self) -> Batching:
        return self.rule

    def blocks(self) -> None:
        return None

    def read(self, request: Request) -> Iterator[Row]:
        if request.members is not None:
            members = request.members
            yield self._batch(replace(request, indices=members, positions=members, members=None))
            return
        size = self.rule.size
        for index, position in zip(request.indices, request.positions, strict=True):
            offsets = np.arange(min(size, self.rule.samples - index * size))
            yield self._batch(
                replace(
                    request, indices=index * size + offsets, positions=position * size + offsets
                )
            )

    def _batch(self, request: Request) -> Row:
        collator = self.new_collator(len(request.indices), request.context.allocate)
        request = replace(request, sinks=collator.sinks())
        members = []
        for row in self._members(request):
            if row.error is None:
                began = time.perf_counter()
                try:
                    collator.add(row)
                except Exception as cause:
                    row.fail("Batch", cause)
                request.context.end("Batch", began)
            if row.error is not None:
                return row
            row.values = {}
            members.append(row)
        batch = members[0]
        # Steps after the batch draw from its first position, whether or not that sample is in it.
        batch.key = derive(next(request.samples()).key, -1)
        batch.count, batch.sinks = len(members), None
        if batch.packed_channels and any(
            m.packed_channels != batch.packed_channels for m in members
        ):
            batch.packed_channels = None
        batch.run("Batch", collator.finish)
        return batch

    def _members(self, request: Request) -> Iterator[Row]:
        """The samples that go into the batch. If there are none, one that is `Skipped`."""
        skipped = []
        for row in recover(self.child, request):
            if isinstance(row.error, Skipped):
                skipped.append(row)
            else:
                yield row
        if len(skipped) == len(request.indices):
            yield replacement(self.child, request, 0) if request.faults.never_empty else skipped[0]
