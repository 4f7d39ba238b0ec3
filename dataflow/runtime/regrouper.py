"""After a filter on pixels, workers send single rows, and the driver makes full batches of them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dataflow.core.rows import Context, Row
from dataflow.core.spec import RowSpec
from dataflow.plan.batching.cuts import BatchCuts
from dataflow.plan.batching.reader import Gathering, batch_reader_of
from dataflow.plan.node import Node, rewrite, trunk, walk
from dataflow.plan.reader import Reader
from dataflow.plan.source import Source, SourceArgs
from dataflow.plan.steps.batch import Batch
from dataflow.plan.stream_source import StreamReader
from dataflow.runtime.task import Program, RowResult, Task
from dataflow.runtime.transport.copier import Copier
from dataflow.runtime.transport.slots import Slots, SlotWriter


class Regrouper:
    """Runs the part of `tree` from `batch` upwards."""

    slots: Slots | None = None  # For the batches. Their pages are in place, unlike new memory's.

    def __init__(self, tree: Node, batch: Batch) -> None:
        rows = Source(_ReceivedRows(batch.child.spec))
        upper = rewrite(tree, lambda node: node.with_children((rows,)) if node is batch else node)
        self.cuts = BatchCuts(0, batch.size, batch.drop_last)
        self.program = Program(upper.open(), batched=True)


class OpenBatch:
    """A batch that the driver is filling. Rows are copied as they come, which frees their slots."""

    def __init__(self, regrouper: Regrouper, seed: int, epoch: int, position: int) -> None:
        self._regrouper, self._count = regrouper, 0
        self._lease = regrouper.slots.lease() if regrouper.slots else None
        self._writer = SlotWriter(self._lease.memory if self._lease else np.empty(0, np.uint8))
        self.notices: dict[str, str] = {}  # Of the batch and of the steps after it.
        self._context = Context(self._writer.allocate, epoch, notices=self.notices, for_loader=True)
        self.copier = Copier()
        if regrouper.slots is not None:
            self._context.defer_copy = self.copier.add
        self._task = Task(
            seed, epoch, position, range(position, position + regrouper.cuts.size), []
        )
        request, reader = (
            self._task.request(self._context),
            batch_reader_of(regrouper.program.reader),
        )
        assert reader is not None
        self._gathering = Gathering(reader.collator(request), request)
        self._failed: Row | None = None

    @property
    def is_full(self) -> bool:
        return self._count == self._regrouper.cuts.size

    def add(self, sample: RowResult) -> None:
        self._count += 1
        row = Row(sample.values, 0, self._context, sample.position, sample.index, sample.path)
        if self._failed is None and not self._gathering.add(row):
            self._failed = row

    def close(self, cursor: int | None) -> RowResult:
        """The batch. It has no values if `drop_last` leaves it out."""
        regrouper = self._regrouper
        self.copier.finish()
        if not replace(regrouper.cuts, samples=self._count).rounds():
            return RowResult(None, cursor)
        row = self._failed or self._gathering.finish()
        if regrouper.slots is not None:
            regrouper.slots.note_result(self._writer.needed)
        if row.error is not None:
            return RowResult(None, cursor, error=row.error)
        batch = RowResult(
            row.values, cursor, row.count, [], None, row.position, row.path, row.index
        )
        result = regrouper.program.run(
            replace(self._task, cursors=[cursor], joined=batch), Context(notices=self.notices)
        )
        return replace(result, lease=self._lease).hand_out().rows[0]


def split_regrouper(tree: Node) -> tuple[Node, Regrouper | None]:
    """The workers' part of `tree`, which ends before a batch that a filter would shorten."""
    node = next(node for node in trunk(tree) if node.drops or not node.rowwise)
    if not isinstance(node, Batch) or node.chooses_rows_by is not None:
        return tree, None
    if any(below.drops for below in walk(node)):
        return node.child, Regrouper(tree, node)
    return tree, None


@dataclass(frozen=True)
class _ReceivedRows(SourceArgs):
    name = "Rows"
    spec: RowSpec

    def infer(self) -> RowSpec:
        return self.spec

    def open(self) -> Reader:
        return StreamReader()
