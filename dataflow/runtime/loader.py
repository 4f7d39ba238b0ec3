"""Loader: streams a tree's epochs, and owns the only state of a run."""

from __future__ import annotations

import importlib
import weakref
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any

from dataflow.core import checks
from dataflow.errors import ArgumentError, SampleError, warn
from dataflow.kernels import native
from dataflow.plan.batching.cuts import BatchCuts
from dataflow.plan.node import Node, require_length
from dataflow.plan.reader import readers
from dataflow.runtime.cursor import Cursor, Identity
from dataflow.runtime.error_log import ErrorLog
from dataflow.runtime.executors.base import InlineExecutor, Starter
from dataflow.runtime.iterator import EpochIterator
from dataflow.runtime.options import Options
from dataflow.runtime.prefetch import Prefetcher
from dataflow.runtime.prepare import prepare
from dataflow.runtime.seek_index import SharedSeekIndex
from dataflow.runtime.stats import Event, Stats
from dataflow.runtime.task import VALID

_DRIVERS = {"process": "process.driver", "thread": "thread", "ray": "ray.driver"}


class Loader:
    """Streams a dataset's epochs from a pool of workers. `Dataset.loader` makes one, and explains
    the options.

    Each loop over it is the next epoch, on the same workers. They stop when it is closed, when its
    `with` block ends, or when it is dropped.

    Example:
        >>> loader = df.FromArrays(x=np.arange(6)).batch(2).loader(num_workers=0)
        >>> next(iter(loader))["x"].tolist()
        [0, 1]
        >>> loader
        <Loader at epoch 0, position 2 of 6, seed 0>
    """

    def __init__(self, tree: Node, options: Options, trace: list[Event] | None = None) -> None:
        """`trace` is filled with every step on every sample."""
        self._prepared = prepared = prepare(tree, options)
        prepared.program.trace = trace is not None
        self._seek_index = prepared.program.seek_index = SharedSeekIndex.create(tree, options)
        if self._seek_index is not None:
            weakref.finalize(self, self._seek_index.save)
        native.warn_if_missing()
        self._readers = list(readers(prepared.program.reader))
        for reader in self._readers:
            reader.acquire()
            for message in reader.warnings(prepared.schedule.cuts.world_size):
                warn(message, stacklevel=3)
        start: Starter = partial(InlineExecutor, prepared.program)
        if prepared.workers:
            module = importlib.import_module(
                f"dataflow.runtime.executors.{_DRIVERS[options.executor]}"
            )
            start = module.starter(prepared, options)
        self._cuts = prepared.schedule.cuts
        self._cursor = Cursor(options.seed)
        self._log = ErrorLog(options.max_errors)
        self._stats = Stats(events=trace)
        self._prefetcher = Prefetcher(start, prepared.tasks)

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        require_length(self._prepared.written)
        return self._cuts.rounds()

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[dict[str, Any]]:
        shared = self._cursor, self._prefetcher, self._prepared.regrouper, self._log, self._stats
        return EpochIterator(*shared, on_start=self._before_loop)

    def __repr__(self) -> str:
        cursor, cuts, rank = self._cursor, self._cuts, self._prepared.schedule.rank
        total = f" of {cuts.samples:,}" if self._prepared.feeder is None else ""
        shard = f", rank {rank} of {cuts.world_size}" * (cuts.world_size > 1)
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
        """Choose the epoch of the next loop. Without this, each loop is the epoch after the last.

        Args:
            epoch: Its number, from 0. A position that was just loaded for this epoch is kept.
            start_batch: Begin after so many of this rank's batches.
        """
        epoch = checks.whole_number("epoch", epoch, 0)
        cursor = self._cursor
        if start_batch is not None:
            if checks.whole_number("start_batch", start_batch, 0) > len(self):
                raise ArgumentError(
                    f"start_batch is {start_batch}, but an epoch has {len(self)} batches"
                )
            cursor.move(epoch, self._cuts.cursor_after(start_batch), restored=True)
        elif not (cursor.restored and epoch == cursor.epoch):
            cursor.move(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that you received, for a checkpoint.

        It is a small JSON-safe dict, and equal on every rank.

        Example:
            >>> batches = df.FromArrays(x=np.arange(6)).batch(2)
            >>> first, second = batches.loader(num_workers=0), batches.loader(num_workers=0)
            >>> _ = next(iter(first))
            >>> second.load_state_dict(first.state_dict())
            >>> [batch["x"].tolist() for batch in second]
            [[2, 3], [4, 5]]
        """
        return self._cursor.save(self._identity)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved position, with the seed that it had.

        Args:
            state: What `state_dict` returned, at any number of workers or ranks. It is refused if
                the rows, or the steps that order them, have changed.
        """
        self._cursor.load(state, self._identity)

    def stats(self) -> dict[str, Any]:
        """The rate, the time spent waiting for batches, and the time in each op, so far."""
        seek = self._seek_index.usage() if self._seek_index else None
        return self._stats.report(self._prepared.workers, self._prefetcher.restarts, seek)

    def explain(self) -> str:
        """The tree before and after the passes, each rewrite, the shapes and the workers."""
        return self._prepared.explain() + (self._seek_index.explain() if self._seek_index else "")

    def close(self) -> None:
        """Stop the workers. Batches stay valid, and a later loop starts new workers."""
        self._cursor.loop = None
        self._prefetcher.close()
        for reader in self._readers:
            reader.release()
        if self._seek_index is not None:
            self._seek_index.save()

    @cached_property
    def _identity(self) -> Identity:
        feeder = self._prepared.feeder
        streamed = [step.describe() for step in feeder.steps] if feeder else []
        return Identity.of(self._prepared.program.reader, self._cuts.samples, streamed)

    def _before_loop(self, position: int) -> None:
        if self._seek_index is not None:
            self._seek_index.save_soon()
        _warn_of_odd_epoch(self._cuts, position)


def _warn_of_odd_epoch(cuts: BatchCuts, position: int) -> None:
    samples = cuts.samples
    if samples and not cuts.rounds():
        warn(f"drop_last leaves no batch: a step takes {cuts.stride} of {samples} samples.")
    elif position < samples and cuts.pads(position):  # An iterable counts no samples.
        warn(
            f"{samples - position} samples cannot give {cuts.world_size} ranks equally many "
            f"batches, so the last is padded. The column {VALID!r} is False for the padding."
        )
