"""`batch(sampler=...)`: the driver asks the user's sampler, and each task names its rows."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dataflow.core.arrays import Indices
from dataflow.core.rng import SAMPLER_STREAM, derive
from dataflow.core.rows import Context, Row
from dataflow.errors import DataflowError, PlanError
from dataflow.ops.function import UserFunction
from dataflow.plan.node import Node, trunk, walk
from dataflow.plan.steps.batch import Batch
from dataflow.runtime.schedule import Schedule
from dataflow.runtime.task import Task

# A sampler without a length that gives more indices than both of these is taken to be endless.
_MOST_PASSES, _MOST_INDICES = 20, 1_000_000


@dataclass
class SampledEpoch:
    """One epoch's batches, laid end to end."""

    indices: Indices
    starts: Indices  # Of each batch, and then the end of the last.

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def digest(self) -> str:
        both = np.concatenate([self.starts, self.indices]).astype("<i8")
        return hashlib.sha256(both.data).hexdigest()[:32]


class Sampler:
    """Asks a batch sampler once for each epoch. `rows` is the length of what it indexes."""

    def __init__(self, sampler: Iterable[Any], rows: int) -> None:
        self._sampler, self._rows = sampler, rows
        self._asked: tuple[tuple[int, int], SampledEpoch] | None = None
        self._used = False  # By a loop.

    def length(self, seed: int, epoch: int) -> int:
        """An epoch's batches. If it can, this asks only for `len`, which draws nothing."""
        if isinstance(self._sampler, Sized) and (self._asked or [None])[0] != (seed, epoch):
            try:
                return len(self._sampler)
            except TypeError:  # As torch's `BatchSampler` raises over a sampler without a length.
                pass
        return len(self.epoch(seed, epoch))

    def begin_loop(self, position: int) -> None:
        """A loop from an epoch's start asks again, even if an earlier one ran the same epoch."""
        if self._used and not position:
            self._asked = None
        self._used = True

    def epoch(self, seed: int, epoch: int) -> SampledEpoch:
        if self._asked is None or self._asked[0] != (seed, epoch):
            # With the global generators seeded alike, every rank gets the same batches.
            row = Row({}, derive(seed, SAMPLER_STREAM, epoch), Context())
            self._asked = (seed, epoch), UserFunction(self._ask).call(row, 0, epoch)
        return self._asked[1]

    def tasks(self, schedule: Schedule, seed: int, epoch: int, cursor: int) -> Iterator[Task]:
        """`schedule` deals the batches' numbers, which become the positions of their rows."""
        sampled = self.epoch(seed, epoch)
        schedule = replace(schedule, cuts=replace(schedule.cuts, samples=len(sampled)))
        for task in schedule.tasks(seed, epoch, cursor):
            start, stop = sampled.starts[task.positions[0] :][:2].tolist()
            yield replace(task, positions=range(start, stop), indices=sampled.indices[start:stop])

    def _ask(self, number: int) -> SampledEpoch:
        for sampler in (self._sampler, getattr(self._sampler, "sampler", None)):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(number)  # type: ignore[union-attr]
        batches, starts = [np.empty(0, np.int64)], [0]
        most = max(_MOST_INDICES, _MOST_PASSES * self._rows)
        for batch in self._sampler:
            batches.append(self._check(len(batches) - 1, batch))
            starts.append(starts[-1] + len(batches[-1]))
            if starts[-1] > most and len(starts) - 1 > _length_or_zero(self._sampler):
                raise DataflowError(
                    f"batch's sampler gave over {most:,} indices for one epoch, and seems endless",
                    "make it stop at the end of an epoch, or give it a __len__",
                )
        return SampledEpoch(np.concatenate(batches), np.array(starts, np.int64))

    def _check(self, number: int, batch: Any) -> Indices:
        try:
            indices = np.array(batch)
        except ValueError:
            indices = np.empty(())
        if indices.ndim != 1 or not indices.size or indices.dtype.kind not in "iu":
            raise DataflowError(
                f"batch {number} of the sampler is {batch!r:.80}, and not a list of indices",
                "wrap a sampler of single indices in torch's BatchSampler, and give no empty batch",
            )
        if (outside := indices[(indices < 0) | (indices >= self._rows)]).size:
            raise DataflowError(
                f"batch {number} of the sampler has the index {outside[0]}, but there are "
                f"{self._rows:,} rows",
                "build the sampler for the dataset as it is just before .batch",
            )
        return indices.astype(np.int64, copy=False)


def _length_or_zero(sampler: Any) -> int:
    try:
        return len(sampler)
    except TypeError:
        return 0


def batch_with_sampler(tree: Node) -> Batch | None:
    """The tree's `batch(sampler=...)`, checked to be followed only by row-wise steps."""
    last = next(node for node in trunk(tree) if not node.rowwise)
    for node in walk(tree):
        if isinstance(node, Batch) and node.sampler is not None and node is not last:
            raise PlanError(
                "only steps on each batch alone, such as map, can follow batch(sampler=...)",
                "put the other steps before .batch, or let the sampler do their work",
            )
    return last if isinstance(last, Batch) and last.sampler is not None else None
