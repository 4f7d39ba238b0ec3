"""A program, a task, and the one function that runs them under every executor."""

from __future__ import annotations

import contextlib
import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from dataflow.core.arrays import writable_copy
from dataflow.core.rows import Context, Row
from dataflow.errors import SampleError
from dataflow.plan.reader import Faults, FedRow, OnError, Reader, Request, Skipped, readers
from dataflow.plan.recovery import recover, replacement
from dataflow.runtime.seek_index import SharedSeekIndex

VALID = "_valid"


@dataclass(frozen=True)
class Task:
    """One rank's share of a span of an epoch: one batch, or a few single rows."""

    seed: int
    epoch: int
    start: int  # The cursor before it.
    positions: range
    ends: range  # The cursor after each of the task's deliveries.
    last: bool = False  # It ends the epoch.
    valid: bool | None = None  # In a padded epoch, whether these are real samples.
    never_empty: bool = False
    fed: Mapping[int, FedRow] = field(default_factory=dict)  # An iterable's rows, by position.
    # What earlier attempts taught us; see `Faults`.
    one_at_a_time: bool = False
    known_failures: Mapping[tuple[int, int], SampleError] = field(default_factory=dict)


@dataclass
class RowResult:
    """What one `next` hands out."""

    values: Any  # None if it was left out, or failed.
    samples: int = 0
    handled: list[SampleError] = field(default_factory=list)  # By `on_error`.
    error: SampleError | None = None  # To raise when this delivery is due.
    position: int = 0
    path: str | None = None
    index: int = 0


@dataclass
class TaskResult:
    """A task's deliveries, and where its time went."""

    deliveries: list[RowResult]
    busy: float
    seconds: dict[str, float]
    events: list[tuple[str, float, float]] | None

    def errors(self) -> list[SampleError]:
        found = (error for one in self.deliveries for error in (*one.handled, one.error))
        return [error for error in found if error is not None]


@dataclass
class Program:
    """All that a worker needs besides a task. It holds no position."""

    reader: Reader
    batched: bool
    on_error: OnError = "raise"
    trace: bool = False
    seeking: SharedSeekIndex | None = None

    @cached_property
    def remote(self) -> bool:
        return any(reader.remote for reader in readers(self.reader))

    def announce(self, task: Task) -> None:
        """Start the fetches of a task that will run in this process. Any thread may call it."""
        if self.remote:
            positions = np.array(task.positions, np.int64)
            request = Request(positions, positions, task.seed, task.epoch, ahead=True)
            with contextlib.suppress(Exception):  # The task itself will report it.
                deque(self.rows(request), maxlen=0)

    def run(self, task: Task, context: Context) -> TaskResult:
        began = time.perf_counter()
        context.events = [] if self.trace else None
        context.seek_index = self.seeking and self.seeking.index
        faults = Faults(self.on_error, task.never_empty, task.known_failures, task.one_at_a_time)
        positions = np.array(task.positions, np.int64)
        request = Request(
            positions, positions, task.seed, task.epoch, context, faults, fed=task.fed
        )
        deliveries = []
        for row in self.rows(request):
            delivery = RowResult(None, handled=faults.errors)
            delivery.position, delivery.path, delivery.index = (
                row.position,
                row.path,
                row.index,
            )
            valid = bool(task.valid) and not faults.padded
            faults.errors, faults.padded = [], False
            if row.error is None:
                delivery.values, delivery.samples = writable_copy(row.values), row.count
                if task.valid is not None:
                    delivery.values[VALID] = np.full(row.count, valid) if self.batched else valid
            elif not isinstance(row.error, Skipped):
                delivery.error = row.error
            deliveries.append(delivery)
        return TaskResult(deliveries, time.perf_counter() - began, context.seconds, context.events)

    def rows(self, request: Request) -> Iterator[Row]:
        """The request's rows after `on_error`, or the one batch of them where the loader deals."""
        if self.reader.batching() is not None:
            yield from self.reader.read(request.as_one_batch())
        elif self.batched:
            yield from self.reader.read(request)
        else:
            for row, sample in enumerate(recover(self.reader, request)):
                missed = request.faults.never_empty and isinstance(sample.error, Skipped)
                yield replacement(self.reader, request, row) if missed else sample
