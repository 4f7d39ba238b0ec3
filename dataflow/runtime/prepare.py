"""Takes a tree through its checks and passes to a program, and tells what was done."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from textwrap import indent

from dataflow.core.spec import Spec
from dataflow.errors import printable
from dataflow.kernels import native
from dataflow.kernels.decode.open_image import decoder_name
from dataflow.optim import passes
from dataflow.optim.auto_worker import AutoWorkerPass
from dataflow.optim.base import Pass
from dataflow.plan.batching.cuts import BatchCuts
from dataflow.plan.batching.reader import batch_reader_of
from dataflow.plan.explain import render
from dataflow.plan.node import Node, walk
from dataflow.plan.steps.batch import Batch
from dataflow.runtime.executors.ray.cluster import free_cpus
from dataflow.runtime.feeder import Feeder, split_feeder
from dataflow.runtime.options import Options
from dataflow.runtime.regrouper import Regrouper, split_regrouper
from dataflow.runtime.schedule import Schedule
from dataflow.runtime.task import Program, Task

_MOST_ROWS = 16  # In a task of single rows.


@dataclass(frozen=True)
class Prepared:
    """A tree that is ready to run."""

    written: Node
    tree: Node  # After the passes.
    notes: list[tuple[str, str]]  # Each rewrite: the pass, and what it did and why.
    program: Program
    schedule: Schedule
    workers: int  # 0 runs in the caller.
    task_bytes: int  # The output of one task, as far as the specs tell.
    feeder: Feeder | None
    regrouper: Regrouper | None

    def tasks(self, seed: int, epoch: int, cursor: int) -> Iterator[Task]:
        if self.feeder is not None:
            return self.feeder.tasks(self.schedule, seed, epoch, cursor)
        return self.schedule.tasks(seed, epoch, cursor)

    def explain(self) -> str:
        rewrites = [f"{name}: {printable(note)}" for name, note in self.notes]
        where = f"{self.workers}, each running the whole tree" if self.workers else "none"
        sections = {
            "Tree as written": render(self.written),
            "Rewrites": "\n".join(rewrites) or "none",
            "Tree as run": render(self.tree, specs=True),
            "Runs on": f"workers: {where}\ndecoder: {decoder_name()}\n"
            f"kernels: {native.vector_path()}",
        }
        return "\n\n".join(f"{title}:\n{indent(text, '  ')}" for title, text in sections.items())


def prepare(written: Node, options: Options) -> Prepared:
    """Raises `PlanError` for a wrong path, column, dtype or layout."""
    notes: list[tuple[str, str]] = []

    def run(rewrite: Pass, tree: Node) -> Node:
        said: list[str] = []
        tree = rewrite.apply(tree, said)
        notes.extend((rewrite.name, note) for note in said)
        return tree

    _ = written.spec  # Checked as written, so that errors name the user's ops.
    tree = written
    for rewrite in passes(options.optimize):
        tree = run(rewrite, tree)
    world_size = options.world_size or 1
    work, feeder = split_feeder(tree)
    work, regrouper = (work, None) if world_size > 1 else split_regrouper(work)
    reader, batched = work.open(), work.spec.batched
    batch_reader = batch_reader_of(reader)
    cuts = BatchCuts(len(reader)) if batch_reader is None else batch_reader.cuts
    cuts = replace(cuts, world_size=world_size)
    # A short epoch gets small tasks, so that all workers have some.
    rows_per_task = _MOST_ROWS if feeder else min(_MOST_ROWS, 1 + cuts.rounds() // 64)
    schedule = Schedule(cuts, options.rank or 0, 1 if batched else rows_per_task)

    task_bytes = _task_bytes(work, schedule.rows_per_task)
    requested = None if options.num_workers == "auto" else options.num_workers
    cluster = free_cpus() if options.executor == "ray" and requested is None else None
    sizing = AutoWorkerPass(requested, task_bytes, cuts.rounds(), world_size, cluster)
    tree = run(sizing, tree)
    workers = min(node.workers for node in walk(tree))
    workers = workers if requested is None else min(workers, requested)
    program = Program(reader, batched, options.on_error)
    return Prepared(written, tree, notes, program, schedule, workers, task_bytes, feeder, regrouper)


def _task_bytes(tree: Node, rows_per_task: int) -> int:
    batches = [node for node in walk(tree) if isinstance(node, Batch)]
    rows = [(node.n, node.child.spec) for node in batches] or [(rows_per_task, tree.spec)]
    return sum(count * _known_bytes(spec) for count, row in rows for spec in row.values())


def _known_bytes(spec: Spec) -> int:
    if spec.kind == "views" and spec.item is not None and spec.shape:
        return (spec.shape[0] or 0) * _known_bytes(spec.item)
    if spec.fixed_shape is None or spec.dtype is None:
        return 0
    return math.prod(spec.fixed_shape) * spec.dtype.itemsize
