"""After a filter on pixels, workers send single rows, and the driver makes full batches of them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dataflow.core.rows import Context
from dataflow.core.spec import RowSpec
from dataflow.plan.batching.cuts import BatchCuts
from dataflow.plan.node import Node, rewrite, trunk, walk
from dataflow.plan.reader import Reader
from dataflow.plan.source import Source, SourceArgs
from dataflow.plan.steps.batch import Batch
from dataflow.plan.stream_source import StreamReader
from dataflow.runtime.task import Program, RowResult, Task


class Regrouper:
    """Runs the part of `tree` from `batch` upwards."""

    def __init__(self, tree: Node, batch: Batch) -> None:
        rows = Source(_ReceivedRows(batch.child.spec))
        upper = rewrite(tree, lambda node: node.with_children((rows,)) if node is batch else node)
        self.cuts = BatchCuts(0, batch.size, batch.drop_last)
        self._program = Program(upper.open(), batched=True)

    def batch(self, rows: list[RowResult], seed: int, epoch: int, cursor: int | None) -> RowResult:
        """The batch of `rows`. It has no values if `drop_last` leaves it out."""
        if not replace(self.cuts, samples=len(rows)).rounds():
            return RowResult(None, cursor)
        positions = range(rows[0].position, rows[0].position + len(rows))
        given = {p: (r.values, r.path, r.index) for p, r in zip(positions, rows, strict=True)}
        task = Task(seed, epoch, positions.start, positions, [cursor], stream_rows=given)
        return self._program.run(task, Context()).rows[0]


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
