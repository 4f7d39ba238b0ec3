"""Loader: streams a tree's epochs, and owns the only state of a run."""

from __future__ import annotations

import importlib
import warnings
import weakref
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any

from dataflow.core import checks
from dataflow.errors import ArgumentError, DataflowWarning, SampleError
from dataflow.kernels import native
from dataflow.plan.node import Node, require_length
from dataflow.plan.reader import readers
from dataflow.runtime.cursor import Cursor, Identity
from dataflow.runtime.error_log import ErrorLog
from dataflow.runtime.executors.base import InlineExecutor, Starter
from dataflow.runtime.iterator import EpochIterator, Parts, Values
from dataflow.runtime.options import Options
from dataflow.runtime.prefetch import Prefetcher
from dataflow.runtime.prepare import prepare
from dataflow.runtime.schedule import Schedule
from dataflow.runtime.seek_index import SharedSeekIndex
from dataflow.runtime.stats import Event, Stats
from dataflow.runtime.task import VALID

_DRIVERS = {"process": "process.driver", "thread": "thread", "ray": "ray.driver"}


class Loader:
    """Made by `Dataset.loader`. Each loop over it is the next epoch, on the same workers."""

    def __init__(self, tree: Node, options: Options, trace: list[Event] | None = None) -> None:
        """`trace` is filled with every step on every sample."""
        self._prepared = prepared = prepare(tree, options)
        prepared.program.trace = trace is not None
        self._seeking = prepared.program.seeking = SharedSeekIndex.create(tree, options)
        if self._seeking is not None:
            weakref.finalize(self, self._seeking.save)
        native.warn_if_missing()
        self._readers = list(readers(prepared.program.reader))
        for reader in self._readers:
            reader.acquire()
            for caution in reader.warnings(prepared.schedule.world_size):
                warnings.warn(caution, DataflowWarning, stacklevel=3)
        start: Starter = partial(InlineExecutor, prepared.program)
        if prepared.workers:
            module = importlib.import_module(
                f"dataflow.runtime.executors.{_DRIVERS[options.executor]}"
            )
            start = module.starter(prepared, options)
        self._schedule = prepared.schedule
        self._cursor = Cursor(options.seed)
        self._log = ErrorLog(options.max_errors)
        self._stats = Stats(events=trace)
        self._prefetcher = Prefetcher(start, prepared.tasks)

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        require_length(self._prepared.written)
        return self._schedule.steps()

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Values]:
        regrouper = self._prepared.regrouper
        parts = Parts(self._cursor, self._prefetcher, self._log, self._stats, regrouper)
        return EpochIterator(parts, self._before_loop)

    def __repr__(self) -> str:
        cursor, schedule = self._cursor, self._schedule
        total = f" of {schedule.batching.samples:,}" if self._prepared.feed is None else ""
        shard = f", rank {schedule.rank} of {schedule.world_size}" * (schedule.world_size > 1)
        place = f"epoch {cursor.epoch}, position {cursor.position:,}{total}"
        return f"<Loader at {place}, seed {cursor.seed}{shard}>"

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

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out: small, JSON-safe, equal on every rank."""
        return self._cursor.save(self._identity)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved position, with the seed that it had."""
        self._cursor.load(state, self._identity)

    def stats(self) -> dict[str, Any]:
        """The rate, the time spent waiting for batches, and the time in each op, so far."""
        return self._stats.report(self._prepared.workers, self._prefetcher.restarts)

    def explain(self) -> str:
        """The tree before and after the passes, each rewrite, the shapes and the workers."""
        return self._prepared.explain()

    def close(self) -> None:
        """Stop the workers. Batches stay valid, and a later loop starts new workers."""
        self._cursor.loop = None
        self._prefetcher.close()
        for reader in self._readers:
            reader.release()
        if self._seeking is not None:
            self._seeking.save()

    @cached_property
    def _identity(self) -> Identity:
        feed = self._prepared.feed
        streamed = [step.describe() for step in feed.steps] if feed else []
        return Identity.of(self._prepared.program.reader, streamed)

    def _before_loop(self, position: int) -> None:
        if self._seeking is not None:
            self._seeking.save_soon()
        _warn_of_odd_epoch(self._schedule, position)


def _warn_of_odd_epoch(schedule: Schedule, position: int) -> None:
    samples = schedule.batching.samples
    if samples and not schedule.steps():
        message = f"drop_last leaves no batch: a step takes {schedule.stride} of {samples} samples."
    elif position < samples and schedule.pads(position):  # An iterable counts no samples.
        message = (
            f"{samples - position} samples cannot give {schedule.world_size} ranks equally many "
            f"batches, so the last is padded. The column {VALID!r} is False for the padding."
        )
    else:
        return
    warnings.warn(message, DataflowWarning, stacklevel=2)
