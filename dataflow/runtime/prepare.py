"""Takes a tree through its checks and passes to a program, and tells what was done."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from textwrap import indent

from dataflow.errors import printable
from dataflow.kernels import native
from dataflow.kernels.decode import decoder_name
from dataflow.optim.auto_worker import AutoWorkerPass
from dataflow.optim.base import Pass
from dataflow.optim.pipeline import passes
from dataflow.plan.batch import Batch
from dataflow.plan.explain import render
from dataflow.plan.node import Node, walk
from dataflow.plan.reader import Batching
from dataflow.runtime.options import Options
from dataflow.runtime.schedule import Schedule
from dataflow.runtime.task import Program
from dataflow.spec import Spec

_LONGEST_SPAN = 16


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

    def run(step: Pass, tree: Node) -> Node:
        said: list[str] = []
        tree = step.apply(tree, said)
        notes.extend((step.name, note) for note in said)
        return tree

    batched = written.spec.batched  # Checked as written, so that errors name the user's ops.
    tree = written
    for step in passes(options.optimize):
        tree = run(step, tree)
    reader = tree.open()
    batching = reader.batching() or Batching(len(reader), 1)
    schedule = Schedule(batching, rank=options.rank or 0, world_size=options.world_size or 1)
    if not batched:
        schedule = replace(schedule, span=min(_LONGEST_SPAN, 1 + schedule.steps() // 64))
    task_bytes = _task_bytes(tree, schedule.span)
    requested = None if options.num_workers == "auto" else options.num_workers
    tree = run(AutoWorkerPass(requested, task_bytes, schedule.steps(), schedule.world_size), tree)
    workers = min(node.workers for node in walk(tree))
    workers = workers if requested is None else min(workers, requested)
    program = Program(reader, batched, options.on_error)
    return Prepared(written, tree, notes, program, schedule, workers, task_bytes)


def _task_bytes(tree: Node, span: int) -> int:
    batches = [node for node in walk(tree) if isinstance(node, Batch)]
    rows = [(node.n, node.child.spec) for node in batches] or [(span, tree.spec)]
    return sum(count * _known_bytes(spec) for count, row in rows for spec in row.values())


def _known_bytes(spec: Spec) -> int:
    if spec.kind == "views" and spec.item is not None and spec.shape:
        return (spec.shape[0] or 0) * _known_bytes(spec.item)
    if spec.fixed_shape is None or spec.dtype is None:
        return 0
    return math.prod(spec.fixed_shape) * spec.dtype.itemsize
