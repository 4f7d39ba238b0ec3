"""Takes a tree through its checks and passes to a program, and tells what was done."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from textwrap import indent

import numpy as np

from dataflow.core.rows import Context, Row
from dataflow.core.spec import Spec
from dataflow.errors import PlanError, printable
from dataflow.kernels import native
from dataflow.kernels.decode.open_image import decoder_name
from dataflow.optim import passes
from dataflow.optim.auto_worker import AutoWorkerPass
from dataflow.optim.base import Pass
from dataflow.plan.batching.cuts import BatchCuts
from dataflow.plan.batching.groups import GroupBatchReader
from dataflow.plan.batching.reader import batch_reader_of
from dataflow.plan.caching.folder import checked_folder, refuse_among_data
from dataflow.plan.explain import render
from dataflow.plan.node import Node, last_ordering_node, rewrite, walk
from dataflow.plan.reader import Reader, Request, readers
from dataflow.plan.steps.batch import Batch
from dataflow.runtime.executors.splitting.sizing import Splitting, splitting_of, usual_part_bytes
from dataflow.runtime.feeder import Feeder, split_feeder
from dataflow.runtime.options import Options
from dataflow.runtime.regrouper import Regrouper, split_regrouper
from dataflow.runtime.sampler import Sampler, batch_with_sampler
from dataflow.runtime.schedule import Schedule
from dataflow.runtime.task import Program, Task

_MOST_ROWS = 16  # In a task of single rows.


@dataclass(frozen=True, eq=False, repr=False)
class Prepared:
    """A tree that is ready to run."""

    written: Node
    tree: Node  # After the passes.
    notes: list[tuple[str, str]]  # Each rewrite: the pass, and what it did and why.
    program: Program
    schedule: Schedule
    workers: int  # 0 runs in the caller.
    splitting: Splitting
    task_bytes: int  # The output of one task, as far as the specs tell.
    feeder: Feeder | None
    regrouper: Regrouper | None
    sampler: Sampler | None

    def cuts(self, seed: int, epoch: int) -> BatchCuts:
        """How an epoch is cut. With a sampler or with groups, that differs between epochs."""
        cuts = self.schedule.cuts
        if self.sampler is not None:
            return replace(cuts, samples=self.sampler.length(seed, epoch))
        if isinstance(batches := batch_reader_of(self.program.reader), GroupBatchReader):
            return replace(batches.epoch_cuts(seed, epoch), world_size=cuts.world_size)
        return cuts

    def row(self, position: int, seed: int) -> Row:
        """The row at a position of epoch 0, before `on_error`."""
        if self.sampler is None:
            positions = np.array([position], np.int64)
            return next(self.program.reader.read(Request(positions, positions, seed)))
        alone = Schedule(BatchCuts(0))
        task = next(self.sampler.tasks(alone, seed, 0, position))
        return next(self.program.read(task.request(Context())))

    def length(self, seed: int) -> int:
        """The rows of epoch 0, over all ranks."""
        if isinstance(batches := batch_reader_of(self.program.reader), GroupBatchReader):
            return batches.epoch_cuts(seed, 0).rounds()
        return len(self.program.reader) if self.sampler is None else self.sampler.length(seed, 0)

    def tasks(self, seed: int, epoch: int, cursor: int) -> Iterator[Task]:
        if self.feeder is not None:
            return self.feeder.tasks(self.schedule, seed, epoch, cursor)
        if self.sampler is not None:
            return self.sampler.tasks(self.schedule, seed, epoch, cursor)
        return replace(self.schedule, cuts=self.cuts(seed, epoch)).tasks(seed, epoch, cursor)

    def explain(self) -> str:
        rewrites = [f"{name}: {printable(note)}" for name, note in self.notes]
        where = f"{self.workers}, each running the whole tree" if self.workers else "none"
        if (parts := self.splitting.most_parts) > 1:
            where += f", on a batch's samples in up to {parts} parts"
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

    _ = written.spec  # Checked as written, so that errors name the user's ops.
    tree = written
    for step in passes(options.optimize):
        tree = run(step, tree)
    world_size = options.world_size or 1
    work, feeder = split_feeder(tree, replaces=options.on_error == "replace")
    work, regrouper = (work, None) if world_size > 1 else split_regrouper(work)
    sampled = batch_with_sampler(work)
    reader, batched = _with_cache_dir(work, options).open(), work.spec.batched
    _check_groups(reader)
    cuts, sampler = BatchCuts(len(reader)), None
    if (batch_reader := batch_reader_of(reader)) is not None:
        cuts = batch_reader.cuts
    if sampled is not None and sampled.sampler is not None:
        sampler = Sampler(sampled.sampler, cuts.samples)
    last = last_ordering_node(work)
    if isinstance(last, Batch) and (sampler or last.per_class):  # Whole batches are dealt.
        cuts = BatchCuts(cuts.samples, 1, last.drop_last)
    cuts = replace(cuts, world_size=world_size)
    # A short epoch gets small tasks, so that all workers have some.
    rows_per_task = _MOST_ROWS if feeder else min(_MOST_ROWS, 1 + cuts.rounds() // 64)
    unforeseen = any(node.drops for node in walk(work)) or bool(feeder and cuts.size == 1)
    schedule = Schedule(
        cuts, options.rank or 0, 1 if batched else rows_per_task, world_size > 1 and unforeseen
    )

    task_bytes = _task_bytes(work, reader, schedule.rows_per_task)
    requested = None if options.num_workers == "auto" else options.num_workers
    cluster = None
    if options.executor == "ray" and requested is None:
        from dataflow.runtime.executors.ray.cluster import free_cpus

        cluster = free_cpus()
    # The spare rows of an iterable, and the machines of a cluster, serve whole batches.
    splits = batch_reader is not None and options.executor != "ray"
    splits &= not (feeder and feeder.spares)
    in_hand = usual_part_bytes(work, task_bytes) if splits else task_bytes
    sizing = AutoWorkerPass(requested, in_hand, cuts.rounds(), world_size, cluster)
    tree = run(sizing, tree)
    workers = min(node.workers for node in walk(tree))
    workers = workers if requested is None else min(workers, requested)
    program = Program(reader, batched, options.on_error)
    splitting = splitting_of(work, workers, task_bytes) if splits else Splitting(workers)
    return Prepared(
        written,
        tree,
        notes,
        program,
        schedule,
        workers,
        splitting,
        task_bytes,
        feeder,
        regrouper,
        sampler,
    )


def _with_cache_dir(tree: Node, options: Options) -> Node:
    """`tree`, in which each `group_by` knows where to keep the images' sizes."""

    def tell(node: Node) -> Node:
        if not isinstance(node, Batch) or node.group_by is None or options.cache_dir is None:
            return node
        folder = checked_folder("cache_dir", options.cache_dir)
        refuse_among_data("cache_dir", folder, tree)
        return replace(node, _cache_dir=folder)

    return rewrite(tree, tell)


def _check_groups(reader: Reader) -> None:
    for below in readers(reader):
        varies = isinstance(below, GroupBatchReader) and below.child.groups.varies
        if varies and below is not batch_reader_of(reader):
            raise PlanError(
                "a step after batch(group_by=...) needs its number of batches, which changes with "
                "the epoch, since the rows or their shapes do",
                "put that step before .batch",
            )


def _task_bytes(tree: Node, reader: Reader, rows_per_task: int) -> int:
    batches = [node for node in walk(tree) if isinstance(node, Batch)]
    rows = [(node.size, node.child.spec) for node in batches] or [(rows_per_task, tree.spec)]
    if isinstance(grouped := batch_reader_of(reader), GroupBatchReader):
        rows[0] = rows[0][0], rows[0][1].updated(grouped.child.groups.largest())
    return sum(count * _known_bytes(spec) for count, row in rows for spec in row.values())


def _known_bytes(spec: Spec) -> int:
    if spec.kind == "views" and spec.item is not None and spec.shape:
        return (spec.shape[0] or 0) * _known_bytes(spec.item)
    if spec.fixed_shape is None or spec.dtype is None:
        return 0
    return math.prod(spec.fixed_shape) * spec.dtype.itemsize
