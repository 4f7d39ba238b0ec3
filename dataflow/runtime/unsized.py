"""Pipelines without a length: those that read an iterable, or filter rows as they pass."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from dataflow.core.rng import ITERABLE_STREAM, derive
from dataflow.core.rows import Context
from dataflow.core.spec import RowSpec
from dataflow.errors import PlanError
from dataflow.plan.node import Node, UnaryNode, rewrite, walk
from dataflow.plan.reader import FedRow, Reader
from dataflow.plan.source import Source, SourceArgs
from dataflow.plan.steps.batch import Batch
from dataflow.plan.steps.shuffle import Shuffle
from dataflow.plan.stream_source import StreamArgs, StreamReader
from dataflow.runtime.schedule import Schedule
from dataflow.runtime.task import Program, RowResult, Task


@dataclass(frozen=True)
class Feed:
    """An iterable source, and the steps that order its rows in the driver."""

    origin: StreamArgs
    steps: tuple[UnaryNode, ...]

    def tasks(self, schedule: Schedule, seed: int, epoch: int, cursor: int) -> Iterator[Task]:
        """`schedule.tasks`, reading just far enough ahead to see the end coming."""
        rows: Iterator[FedRow] = (
            (row, None, index) for index, row in enumerate(self.origin.rows(epoch))
        )
        for number, step in enumerate(self.steps):
            rows = step.stream(rows, derive(seed, ITERABLE_STREAM, epoch, number))
        rows = islice(rows, cursor, None)
        ahead: deque[FedRow] = deque()
        # Whether single rows will need padding is not known before the end.
        flagged = schedule.world_size > 1 and schedule.batching.size == 1
        while True:
            ahead += islice(rows, (schedule.span + 1) * schedule.stride - len(ahead))
            known = replace(
                schedule, batching=replace(schedule.batching, samples=cursor + len(ahead))
            )
            if (task := next(known.tasks(seed, epoch, cursor), None)) is None:
                return
            taken = [ahead.popleft() for _ in range(task.ends[-1] - cursor)]
            if task.valid is False:
                task = replace(task, fed={task.positions[0]: taken[0]})
            else:
                fed = {position: taken[position - cursor] for position in task.positions}
                task = replace(task, fed=fed, valid=True if flagged else task.valid)
            yield task
            if task.last:
                return
            cursor = task.ends[-1]


def split_feed(tree: Node) -> tuple[Node, Feed | None]:
    """Check what follows a node without a length, and take an iterable's ordering steps out."""
    source = next((node for node in walk(tree) if _is_stream(node)), None)
    steps = []

    def check(node: Node) -> Node:
        if node.rowwise or isinstance(node, Batch) or all(child.sized for child in node.children):
            return node
        if source is None and isinstance(node, Shuffle):
            return node  # The rows that a filter will reject are shuffled with the others.
        if isinstance(node, UnaryNode) and node.can_stream() and _only_maps(node.child):
            steps.append(node)
            return node.child
        raise PlanError(
            f"{node.describe()} needs to know its input's length, and an iterable or a filter on "
            "pixels has none",
            "put this step before the filter and before .batch, or use a source with a length",
        )

    tree = rewrite(tree, check)
    if not isinstance(source, Source) or not isinstance(source.origin, StreamArgs):
        return tree, None
    if not tree.sized and sum(isinstance(node, Batch) for node in walk(tree)) > 1:
        raise PlanError("an iterable can be batched only once", "use one .batch")
    return tree, Feed(source.origin, tuple(steps))


def _is_stream(node: Node) -> bool:
    return isinstance(node, Source) and isinstance(node.origin, StreamArgs)


def _only_maps(node: Node) -> bool:
    """Whether each row of an iterable gives exactly one row of `node`."""
    return _is_stream(node) or (node.rowwise and not node.drops and _only_maps(node.children[0]))


class Regrouper:
    """Makes full batches, in the driver, of the single rows that workers have let through."""

    def __init__(self, tree: Node, batch: Batch) -> None:
        rows = Source(_Rows(batch.child.spec))
        upper = rewrite(tree, lambda node: node.with_children((rows,)) if node is batch else node)
        self.size, self.drop_last = batch.n, batch.drop_last
        self._program = Program(upper.open(), batched=True)

    def batch(self, rows: list[RowResult], seed: int, epoch: int) -> RowResult:
        positions = range(rows[0].position, rows[0].position + len(rows))
        fed = {p: (row.values, row.path, row.index) for p, row in zip(positions, rows, strict=True)}
        task = Task(seed, epoch, positions.start, positions, range(0), fed=fed)
        return self._program.run(task, Context()).deliveries[0]


def split_regrouper(tree: Node) -> tuple[Node, Regrouper | None]:
    """Where a filter would shorten the batches, the workers' part ends before the batch."""
    node = tree
    while node.rowwise and not node.drops:
        node = node.children[0]
    if isinstance(node, Batch) and any(below.drops for below in walk(node)):
        return node.child, Regrouper(tree, node)
    return tree, None


@dataclass(frozen=True)
class _Rows(SourceArgs):
    name = "Rows"
    row: RowSpec

    def infer(self) -> RowSpec:
        return self.row

    def open(self) -> Reader:
        return StreamReader()
