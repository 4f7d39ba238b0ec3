"""Loader: streams a tree's epochs, and owns the only state of a run."""

from __future__ import annotations

import importlib
import itertools
import os
import time
import warnings
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any

from dataflow import checks
from dataflow.errors import ArgumentError, DataflowError, DataflowWarning, SampleError
from dataflow.kernels import native
from dataflow.plan.node import Node
from dataflow.runtime.cursor import Cursor, fingerprint
from dataflow.runtime.error_log import ErrorLog, with_cause
from dataflow.runtime.executor import InlineExecutor, Starter
from dataflow.runtime.options import Options
from dataflow.runtime.prefetch import Prefetcher
from dataflow.runtime.prepare import prepare
from dataflow.runtime.schedule import Schedule
from dataflow.runtime.seeking import SharedSeekIndex
from dataflow.runtime.stats import Stats
from dataflow.runtime.task import VALID, Delivery, Task

Row = dict[str, Any]


class Loader:
    """Made by `Dataset.loader`. Each loop over it is the next epoch; workers stay up between them."""

    def __init__(self, tree: Node, options: Options, trace: bool = False) -> None:
        self._prepared = prepared = prepare(tree, options)
        prepared.program.trace = trace
        self._seeking = prepared.program.seeking = SharedSeekIndex.create(tree, options)
        if self._seeking is not None:
            weakref.finalize(self, self._seeking.save)
        native.warn_if_missing()
        self._start: Starter = partial(InlineExecutor, prepared.program)
        if prepared.workers:
            module = importlib.import_module(f"dataflow.runtime.{options.executor}")
            self._start = module.starter(prepared, options)
        self._schedule = prepared.schedule
        self._cursor = Cursor(options.seed)
        self._log = ErrorLog(options.max_errors)
        self._stats = Stats(events=[] if trace else None)
        self._prefetcher: Prefetcher | None = None
        self._loop: object = None  # Stands for the one loop that may go on.

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        return self._schedule.steps()

    def __iter__(self) -> Iterator[Row]:
        return _Loop(self)

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def errors(self) -> list[SampleError]:
        """The samples that were skipped or replaced, each once."""
        return self._log.errors()

    def set_epoch(self, epoch: int, start_batch: int | None = None) -> None:
        """Make the next loop that epoch. A position that was just loaded for it is kept."""
        epoch = checks.whole_number("epoch", epoch, 0)
        cursor = self._cursor
        if start_batch is not None:
            if checks.whole_number("start_batch", start_batch, 0) > len(self):
                raise ArgumentError(
                    f"start_batch is {start_batch}, but an epoch has {len(self)} batches"
                )
            cursor.move(epoch, self._schedule.cursor_after(start_batch), restored=True)
        elif not (cursor.restored and epoch == cursor.epoch):
            cursor.move(epoch)
        self._loop = None

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out: small, JSON-safe, equal on every rank."""
        return self._cursor.save(self._fingerprint)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved position, with the seed that it had."""
        self._cursor.load(state, self._fingerprint)
        self._loop = None

    def stats(self) -> dict[str, Any]:
        """The rate, the time spent waiting for batches, and the time in each op, so far."""
        restarts = self._prefetcher.executor.restarts if self._prefetcher else 0
        return self._stats.report(self._prepared.workers, restarts)

    def explain(self) -> str:
        """The tree before and after the passes, each rewrite, the shapes and the workers."""
        return self._prepared.explain()

    def close(self) -> None:
        """Stop the workers. Batches stay valid, and a later loop starts new workers."""
        prefetcher, self._prefetcher, self._loop = self._prefetcher, None, None
        if prefetcher is not None:
            prefetcher.close()
        if self._seeking is not None:
            self._seeking.save()

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self._prepared.program.reader)

    def _begin_epoch(self) -> Prefetcher | None:
        """Fix the epoch and set the workers to it. None if it has no batch left."""
        cursor, schedule = self._cursor, self._schedule
        cursor.begin()
        self._stats.begin_loop()
        if self._seeking is not None:
            self._seeking.save_soon()
        _warn_of_odd_epoch(schedule, cursor.position)
        if schedule.steps(cursor.position) <= 0:
            cursor.finish()
            return None
        if self._prefetcher is None or self._prefetcher.owner != os.getpid():
            self._prefetcher = Prefetcher(self._start())
        self._prefetcher.follow(_tasks_from(schedule, cursor.seed, cursor.epoch, cursor.position))
        return self._prefetcher


def _tasks_from(schedule: Schedule, seed: int, epoch: int, position: int) -> Iterator[Task]:
    yield from schedule.tasks(seed, epoch, position)
    if schedule.steps():
        for later in itertools.count(epoch + 1):
            yield from schedule.tasks(seed, later)


def _warn_of_odd_epoch(schedule: Schedule, position: int) -> None:
    samples = schedule.batching.samples
    if samples and not schedule.steps():
        message = f"drop_last leaves no batch: there are {samples} samples, and a step takes {schedule.stride}."
    elif schedule.pads(position):
        message = (
            f"{samples - position} samples cannot give {schedule.world_size} ranks equally many "
            f"batches, so the last is padded. The column {VALID!r} is False for the padding."
        )
    else:
        return
    warnings.warn(message, DataflowWarning, stacklevel=2)


class _Loop:
    """One pass over a loader. Making it changes nothing: the epoch is fixed at the first `next`."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._token: object = None
        self._prefetcher: Prefetcher | None = None
        self._ready: deque[tuple[Delivery, int | None]] = deque()  # With the cursor after each.
        self._over = False
        self._all_failed = True

    def __iter__(self) -> _Loop:
        return self

    def __next__(self) -> Row:
        asked = time.perf_counter()
        loader = self._loader
        if self._token is None:
            self._prefetcher = loader._begin_epoch()
            self._token = loader._loop = object()
            self._all_failed = loader._cursor.position == 0
            self._over = self._prefetcher is None
        while not self._over:
            delivery = self._take()
            if delivery.values is not None:
                self._all_failed = False
                loader._stats.add_delivery(delivery.samples, asked)
                row: Row = delivery.values
                return row
            if self._over and self._all_failed and loader.errors:
                raise DataflowError(
                    f"every sample of the epoch failed. The first: {loader.errors[0]}"
                )
        raise StopIteration

    def _take(self) -> Delivery:
        loader = self._loader
        if loader._loop is not self._token or self._prefetcher is None:
            raise DataflowError(
                "this loop cannot go on: its loader was closed, moved, or used by a newer loop",
                "give loops that run side by side a loader each",
            )
        if not self._ready:
            self._fetch(self._prefetcher)
        delivery, end = self._ready[0]
        while delivery.handled:
            loader._log.add(delivery.handled.pop(0))
        if delivery.error is not None:
            # The state stays before the failed batch. Only a further `next` goes past it.
            error, delivery.error, self._all_failed = delivery.error, None, False
            raise with_cause(error)
        self._ready.popleft()
        if end is None:
            loader._cursor.finish()
            self._over, self._prefetcher = True, None
        else:
            loader._cursor.position = end
        return delivery

    def _fetch(self, prefetcher: Prefetcher) -> None:
        try:
            task, worker, outcome = prefetcher.next()
        except Exception:
            self._loader.close()  # The executor is beyond repair; a later loop gets a new one.
            raise
        self._loader._stats.add_outcome(worker, outcome)
        ends: list[int | None] = [*task.ends[:-1], None if task.last else task.ends[-1]]
        self._ready.extend(zip(outcome.deliveries, ends, strict=True))
