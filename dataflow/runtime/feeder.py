"""Pipelines over an iterable: the driver reads its rows, and sends them along with the tasks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

from dataflow.core.rng import ITERABLE_STREAM, derive
from dataflow.core.rows import StreamRow
from dataflow.errors import PlanError
from dataflow.plan.node import Node, UnaryNode, rewrite, trunk, walk
from dataflow.plan.source import Source
from dataflow.plan.steps.batch import Batch
from dataflow.plan.steps.shuffle import Shuffle
from dataflow.plan.stream_source import StreamArgs
from dataflow.runtime.schedule import Schedule
from dataflow.runtime.task import Task

_SPARES = 8


@dataclass(frozen=True, eq=False, repr=False)
class Feeder:
    """An iterable source, and the steps that order its rows in the driver."""

    source: StreamArgs
    steps: tuple[UnaryNode, ...]
    spares: int = 0  # So many of the epoch's first rows go with every task, to replace others.

    def tasks(self, schedule: Schedule, seed: int, epoch: int, cursor: int) -> Iterator[Task]:
        """`schedule.tasks`, reading just far enough ahead to see the end coming."""
        rows: Iterator[StreamRow] = (
            (values, None, index) for index, values in enumerate(self.source.rows(epoch))
        )
        for number, step in enumerate(self.steps):
            rows = step.stream(rows, derive(seed, ITERABLE_STREAM, epoch, number))
        first = list(islice(rows, self.spares))
        spares = {-1 - number: row for number, row in enumerate(first)}
        rows, cuts = islice(chain(first, rows), cursor, None), schedule.cuts
        ahead: list[StreamRow] = []
        while True:
            ahead += islice(rows, (schedule.rows_per_task + 1) * cuts.stride - len(ahead))
            so_far = replace(schedule, cuts=replace(cuts, samples=cursor + len(ahead)))
            if (task := next(so_far.tasks(seed, epoch, cursor), None)) is None:
                return
            padding = task.valid is False
            mine = {n: ahead[0 if padding else n - cursor] for n in task.positions}
            yield replace(task, stream_rows=mine | spares)
            if (after := task.cursors[-1]) is None:
                return
            ahead, cursor = ahead[after - cursor :], after


def split_feeder(tree: Node, replaces: bool) -> tuple[Node, Feeder | None]:
    """Checks the steps after a node without a length, and takes an iterable's ordering out."""
    sources = (node.args for node in walk(tree) if isinstance(node, Source))
    source = next((args for args in sources if isinstance(args, StreamArgs)), None)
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
    if source is None:
        return tree, None
    if sum(isinstance(node, Batch) for node in walk(tree)) > 1:
        raise PlanError("an iterable can be batched only once", "use one .batch")
    return tree, Feeder(source, tuple(steps), _SPARES * replaces)


def _only_maps(node: Node) -> bool:
    """Whether each row of the source gives exactly one row of `node`."""
    return all(not n.children or (n.rowwise and not n.drops) for n in trunk(node))
