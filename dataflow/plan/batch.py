"""Batch: consecutive samples as one row."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dataflow import checks
from dataflow.plan.collate import Collator, batched_spec
from dataflow.plan.node import UnaryNode
from dataflow.plan.reader import Batching, Reader, Request, UnaryReader
from dataflow.plan.recovery import Skipped, recovered, replacement
from dataflow.rng import derive
from dataflow.sample import Sample
from dataflow.spec import RowSpec


@dataclass(frozen=True)
class Batch(UnaryNode):
    """Stacks arrays and numbers along a new first axis, and lists everything else."""

    method = "batch"
    n: int
    drop_last: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "n", checks.whole_number("batch's size", self.n, 1))
        checks.flag("batch's drop_last", self.drop_last)

    def infer(self) -> RowSpec:
        row = self.child.spec
        columns = {name: batched_spec(spec) for name, spec in row.items()}
        return RowSpec(columns, batched=True, open=row.open)

    def open(self) -> Reader:
        child = self.child.open()
        return _BatchReader(child, self.child.spec, Batching(len(child), self.n, self.drop_last))

    def describe(self) -> str:
        return f"Batch({self.n}{', drop_last=True' if self.drop_last else ''})"


class _BatchReader(UnaryReader):
    def __init__(self, child: Reader, row: RowSpec, batching: Batching) -> None:
        super().__init__(child)
        self.row = row
        self.rule = batching

    def __len__(self) -> int:
        whole, rest = divmod(self.rule.samples, self.rule.size)
        return whole + bool(rest and not self.rule.drop_last)

    def batching(self) -> Batching:
        return self.rule

    def read(self, request: Request) -> Iterator[Sample]:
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

    def _batch(self, request: Request) -> Sample:
        collator = Collator(self.row, len(request.indices), request.context.allocate)
        request = replace(request, sinks=collator.sinks())
        members = []
        for sample in self._members(request):
            if sample.error is None:
                began = time.perf_counter()
                try:
                    collator.add(sample)
                except Exception as cause:
                    sample.fail("Batch", cause)
                request.context.end("Batch", began)
            if sample.error is not None:
                return sample
            sample.values = {}
            members.append(sample)
        batch = members[0]
        # Steps after the batch draw from its first position, whether or not that sample is in it.
        batch.key = derive(next(request.samples()).key, -1)
        batch.values, batch.count, batch.sinks = collator.result(), len(members), None
        return batch

    def _members(self, request: Request) -> Iterator[Sample]:
        """The samples that go into the batch. If there are none, one that is `Skipped`."""
        skipped = []
        for sample in recovered(self.child, request):
            if isinstance(sample.error, Skipped):
                skipped.append(sample)
            else:
                yield sample
        if len(skipped) == len(request.indices):
            yield replacement(self.child, request, 0) if request.faults.never_empty else skipped[0]
