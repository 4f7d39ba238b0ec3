"""A program, a task, and the one function that runs them under every executor."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dataflow.errors import SampleError
from dataflow.plan.reader import Faults, OnError, Reader, Request
from dataflow.plan.recovery import Skipped, recovered, replacement
from dataflow.runtime.seeking import SharedSeekIndex
from dataflow.sample import Context, Sample

VALID = "_valid"


@dataclass(frozen=True)
class Task:
    """One rank's share of a span of an epoch: one batch, or a few single rows."""

    seed: int
    epoch: int
    positions: range
    ends: range  # The cursor after each of the task's deliveries.
    last: bool = False  # It ends the epoch.
    valid: bool | None = None  # In a padded epoch, whether these are real samples.
    never_empty: bool = False
    # What earlier attempts taught us; see `Faults`.
    careful: bool = field(default=False, compare=False)
    known: Mapping[tuple[int, int], SampleError] = field(default_factory=dict, compare=False)


@dataclass
class Delivery:
    """What one `next` hands out."""

    values: Any  # None if it was left out, or failed.
    samples: int = 0
    handled: list[SampleError] = field(default_factory=list)  # By `on_error`.
    error: SampleError | None = None  # To raise when this delivery is due.


@dataclass
class Outcome:
    """A task's deliveries, and where its time went."""

    deliveries: list[Delivery]
    busy: float
    seconds: dict[str, float]
    events: list[tuple[str, float, float]] | None


@dataclass
class Program:
    """All that a worker needs besides a task. It holds no position."""

    reader: Reader
    batched: bool
    on_error: OnError = "raise"
    trace: bool = False
    seeking: SharedSeekIndex | None = None

    def run(self, task: Task, context: Context) -> Outcome:
        began = time.perf_counter()
        context.events = [] if self.trace else None
        context.seek_index = self.seeking and self.seeking.index
        faults = Faults(self.on_error, task.never_empty, task.known, task.careful)
        positions = np.array(task.positions, np.int64)
        request = Request(positions, positions, task.seed, task.epoch, context, faults)
        deliveries = []
        for sample in self.rows(request):
            delivery = Delivery(None, handled=faults.errors)
            faults.errors = []
            if sample.error is None:
                delivery.values, delivery.samples = sample.values, sample.count
                if task.valid is not None:
                    sample.values[VALID] = (
                        np.full(sample.count, task.valid) if self.batched else task.valid
                    )
            elif not isinstance(sample.error, Skipped):
                delivery.error = sample.error
            deliveries.append(delivery)
        return Outcome(deliveries, time.perf_counter() - began, context.seconds, context.events)

    def rows(self, request: Request) -> Iterator[Sample]:
        """The request's rows after `on_error`, or the one batch of them where the loader deals."""
        if self.reader.batching() is not None:
            yield from self.reader.read(request.as_one_batch())
        elif self.batched:
            yield from self.reader.read(request)
        else:
            for row, sample in enumerate(recovered(self.reader, request)):
                missed = request.faults.never_empty and isinstance(sample.error, Skipped)
                yield replacement(self.reader, request, row) if missed else sample
