"""Pipelines over an iterable: the driver reads its rows, and sends them along with the tasks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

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


@dataclass(frozen=True)
class Feeder:
    """An iterable source, and the steps that order its rows in the driver."""

    source: StreamArgs
    steps: tuple[UnaryNode, ...]

    def tasks(self, schedule: Schedule, seed: int, epoch: int, cursor: int) -> Iterator[Task]:
        """`schedule.tasks`, reading just far enough ahead to see the end coming."""
        rows: Iterator[StreamRow] = (
            (values, None, index) for index, values in enumerate(self.source.rows(epoch))
        )
        for number, step in enumerate(self.steps):
            rows = step.stream(rows, derive(seed, ITERABLE_STREAM, epoch, number))
        rows, cuts = islice(rows, cursor, None), schedule.cuts
        ahead: list[StreamRow] = []
        # Single rows always get `_valid`: whether they need padding is not known before the end.
        flagged = cuts.world_size > 1 and cuts.size == 1
        while True:
            ahead += islice(rows, (schedule.rows_per_task + 1) * cuts.stride - len(ahead))
            so_far = replace(schedule, cuts=replace(cuts, samples=cursor + len(ahead)))
            if (task := next(so_far.tasks(seed, epoch, cursor), None)) is None:
                return
            if task.valid is False:
                yield replace(task, stream_rows={task.positions[0]: ahead[0]})
            else:
                mine = {position: ahead[position - cursor] for position in task.positions}
                yield replace(task, stream_rows=mine, valid=True if flagged else task.valid)
            if (after := task.cursors[-1]) is None:
                return
            ahead, cursor = ahead[after - cursor :], after


def split_feeder(tree: Node) -> tuple[Node, Feeder | None]:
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
    return tree, Feeder(source, tuple(steps))


def _only_maps(node: Node) -> bool:
    """Whether each row of the source gives exactly one row of `node`."""
    return all(not n.children or (n.rowwise and not n.drops) for n in trunk(node))
