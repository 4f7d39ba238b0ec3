"""A task, its result, and the program that turns one into the other under every executor."""

from __future__ import annotations

import contextlib
import copy
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dataflow.core.arrays import Indices, writable_copy
from dataflow.core.rows import Context, Faults, OnError, Row, StreamRow
from dataflow.errors import SampleError
from dataflow.plan.batching.reader import batch_reader_of, read_batch, read_part
from dataflow.plan.reader import Reader, Request
from dataflow.plan.recovery import Skipped, read_rows
from dataflow.plan.source import source_readers
from dataflow.runtime.executors.slow_steps import Seconds, Watch
from dataflow.runtime.seek_index import SharedSeekIndex
from dataflow.runtime.transport.batch_memory import BatchMemory
from dataflow.runtime.transport.slots import Lease

VALID = "_valid"


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """Some positions of an epoch, for one rank: the samples of one batch, or a few single rows."""

    seed: int
    epoch: int
    start: int  # The cursor before the task.
    positions: range
    cursors: Sequence[int | None]  # The cursor after each of its results. None ends the epoch.
    valid: bool | None = None  # In a padded epoch, whether these are real samples.
    never_empty: bool = False  # See `Faults`.
    indices: Indices | None = None  # The rows, if a sampler chose them. Or else the positions.
    part: range | None = None  # It computes only these samples of its batch, and no later step.
    joined: RowResult | None = None  # The batch that the parts gave, for the steps after it.
    memory: BatchMemory | None = None  # That of the parts. It stays in the driver.
    # These three are handed on to the `Context`, which explains them.
    stream_rows: Mapping[int, StreamRow] = field(default_factory=dict)
    one_at_a_time: bool = False
    known_failures: Mapping[tuple[int, int], SampleError] = field(default_factory=dict)

    @property
    def is_retried(self) -> bool:
        return self.one_at_a_time or bool(self.known_failures)

    @property
    def reads_samples(self) -> bool:
        """An attempt that was cut short may have changed the joined batch in place."""
        return self.joined is None or self.is_retried

    def request(self, context: Context) -> Request:
        positions = np.array(self.positions, np.int64)
        indices = positions if self.indices is None else self.indices
        return Request(indices, positions, self.seed, self.epoch, context)


@dataclass(eq=False, repr=False)
class RowResult:
    """What one `next` on a loader hands out: a batch, or a single row."""

    values: Any  # None if it was left out, or failed.
    cursor: int | None  # The cursor after it, or None at the epoch's end.
    samples: int = 0
    handled: list[SampleError] = field(default_factory=list)  # Skipped or replaced on the way.
    error: SampleError | None = None  # To raise when this result is due.
    position: int = 0
    path: str | None = None
    index: int = 0
    all_failed: bool = False  # As many samples failed as it was to have.
    stands_in: bool = False  # It is padding for a batch whose rows were all left out.


@dataclass(eq=False, repr=False)
class TaskResult:
    """A task's rows, and where its time went."""

    rows: list[RowResult]
    busy: float  # Seconds in all.
    seconds: dict[str, float]  # See `Context`.
    events: list[tuple[str, float, float]] | None
    notices: dict[str, str] = field(default_factory=dict)
    worker: int = 0
    lease: Lease | None = None  # The slot that the rows' arrays lie in.
    watched: Seconds = field(default_factory=dict)  # Empty for all but a worker's first tasks.
    parts: list[TaskResult] = field(default_factory=list)  # Of a split batch, without values.

    def without_values(self) -> TaskResult:
        return replace(self, rows=[replace(row, values=None) for row in self.rows], lease=None)

    def errors(self) -> list[SampleError]:
        found = (error for row in self.rows for error in (*row.handled, row.error))
        return [error for error in found if error is not None]

    def hand_out(self) -> TaskResult:
        """Makes the rows the user's. They leave their slot if the user holds too many slots."""
        lease, self.lease = self.lease, None
        if lease is not None and not lease.hand_out():
            for row in self.rows:
                row.values = copy.deepcopy(row.values)
        return self


@dataclass(eq=False, repr=False)
class Program:
    """All that a worker needs besides a task. It holds no position."""

    reader: Reader
    batched: bool
    on_error: OnError = "raise"
    trace: bool = False
    seek_index: SharedSeekIndex | None = None
    watch: Watch | None = None

    @cached_property
    def remote(self) -> bool:
        return any(source.remote for source in source_readers(self.reader))

    def prefetch(self, task: Task) -> None:
        """Start the downloads of a task that will run in this process. Any thread may call it."""
        if self.remote and task.reads_samples:
            batch_reader = batch_reader_of(self.reader)
            reader = self.reader if batch_reader is None else batch_reader.child
            with contextlib.suppress(Exception):  # The task itself will report it.
                request = task.request(Context())
                reader.prefetch(request.part(np.array(task.part)) if task.part else request)

    def run(self, task: Task, context: Context) -> TaskResult:
        if self.watch is None or self.watch.left <= 0:
            return self._run(task, context)
        with self.watch.watching() as seconds:
            result = self._run(task, context)
        result.watched = seconds
        return result

    def _run(self, task: Task, context: Context) -> TaskResult:
        began = time.perf_counter()
        context.events, context.for_loader = [] if self.trace else None, True
        context.seek_index = self.seek_index and self.seek_index.index
        context.stream_rows, context.known_failures = task.stream_rows, task.known_failures
        context.one_at_a_time = task.is_retried
        # Batches that are the rows of a zip or a concat cannot be padded one by one.
        can_pad = not self.batched or batch_reader_of(self.reader) is not None
        context.faults = faults = Faults(self.on_error, task.never_empty and can_pad)
        results = []
        for row, cursor in zip(self._read_task(task, context), task.cursors, strict=True):
            result = RowResult(None, cursor, row.count, faults.handled)
            result.position, result.path, result.index = row.position, row.path, row.index
            result.stands_in, valid = faults.padded, bool(task.valid) and not faults.padded
            result.all_failed = len(faults.handled) * len(task.cursors) >= len(task.positions)
            faults.handled, faults.padded = [], False
            if row.error is None:
                result.values = writable_copy(row.values)
                if task.valid is not None or result.stands_in:
                    result.values[VALID] = np.full(row.count, valid) if self.batched else valid
            elif not isinstance(row.error, Skipped):
                result.error = row.error
            results.append(result)
        busy = time.perf_counter() - began
        return TaskResult(results, busy, context.seconds, context.events, context.notices)

    def _read_task(self, task: Task, context: Context) -> Iterator[Row]:
        request = task.request(context)
        if task.part is not None:
            return iter([read_part(self.reader, request, task.part)])
        if (joined := task.joined) is None or task.reads_samples:
            return self.read(request)
        context.faults.handled += joined.handled
        batch = Row(joined.values, 0, context, joined.position, joined.index, joined.path)
        batch.count = joined.samples
        return iter([read_batch(self.reader, request, batch)])

    def read(self, request: Request) -> Iterator[Row]:
        """What the positions of a task give, after `on_error`."""
        if batch_reader_of(self.reader) is not None:
            return iter([read_batch(self.reader, request)])
        # Where whole batches are the rows, as after `batch(n).take(k)`, `on_error` acts in each.
        return self.reader.read(request) if self.batched else read_rows(self.reader, request)
