"""`batch(sampler=...)`: the driver asks the user's sampler, and each task names its rows."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dataflow.core.arrays import Indices
from dataflow.core.rng import SAMPLER_STREAM, derive
from dataflow.core.rows import Context, Row
from dataflow.errors import DataflowError, PlanError
from dataflow.ops.function import UserFunction
from dataflow.plan.node import Node, last_ordering_node, walk
from dataflow.plan.steps.batch import Batch
from dataflow.runtime.schedule import Schedule
from dataflow.runtime.task import Task

# A sampler without a length that gives more indices than both of these is taken to be endless.
_MOST_PASSES, _MOST_INDICES = 20, 1_000_000


@dataclass(eq=False, repr=False)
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
    """Asks a batch sampler once for each loop. `rows` is the length of what it indexes.

    Everything else asks a copy. A sampler with a generator of its own would otherwise move on in
    the one rank that saves a state or looks at a batch.
    """

    def __init__(self, sampler: Iterable[Any], rows: int) -> None:
        self._sampler, self._rows = sampler, rows
        self._known: dict[tuple[int, int], SampledEpoch] = {}  # By seed and epoch.
        self._running: tuple[int, int] | None = None  # The last for which a loop has asked.

    def length(self, seed: int, epoch: int) -> int:
        """An epoch's batches. If it can, this asks only for `len`, which draws nothing."""
        stated = None if self._running == (seed, epoch) else _length(self._sampler)
        return len(self.epoch(seed, epoch)) if stated is None else stated

    def begin_loop(self, seed: int, epoch: int, position: int) -> None:
        """A loop from an epoch's start asks again, even if an earlier one ran the same epoch."""
        if not position or self._running != (seed, epoch):
            self._known = {(seed, epoch): self._ask(self._sampler, seed, epoch)}
            self._running = seed, epoch

    def epoch(self, seed: int, epoch: int) -> SampledEpoch:
        """The batches that a loop has been given, or else would be given."""
        if (seed, epoch) not in self._known:
            running = {key: found for key, found in self._known.items() if key == self._running}
            self._known = {**running, (seed, epoch): self._ask(copy_of(self._sampler), seed, epoch)}
        return self._known[seed, epoch]

    def digest(self, seed: int, epoch: int, position: int) -> str:
        """Stands for the batches of a loop that goes on from `position`."""
        if position and self._running == (seed, epoch):
            return self.epoch(seed, epoch).digest
        return self._ask(copy_of(self._sampler), seed, epoch).digest

    def tasks(self, schedule: Schedule, seed: int, epoch: int, cursor: int) -> Iterator[Task]:
        """`schedule` deals the batches' numbers, which become the positions of their rows."""
        sampled = self.epoch(seed, epoch)
        schedule = replace(schedule, cuts=replace(schedule.cuts, samples=len(sampled)))
        for task in schedule.tasks(seed, epoch, cursor):
            start, stop = sampled.starts[task.positions[0] :][:2].tolist()
            yield replace(task, positions=range(start, stop), indices=sampled.indices[start:stop])

    def _ask(self, sampler: Iterable[Any], seed: int, epoch: int) -> SampledEpoch:
        # With the global generators seeded alike, every rank gets the same batches.
        row = Row({}, derive(seed, SAMPLER_STREAM, epoch), Context())
        found: SampledEpoch = UserFunction(lambda: self._list(sampler, epoch)).call(row, 0)
        return found

    def _list(self, sampler: Iterable[Any], epoch: int) -> SampledEpoch:
        for each in (sampler, getattr(sampler, "sampler", None)):
            if hasattr(each, "set_epoch"):
                each.set_epoch(epoch)  # type: ignore[union-attr]
        batches, starts = [np.empty(0, np.int64)], [0]
        most = max(_MOST_INDICES, _MOST_PASSES * self._rows)
        for batch in sampler:
            batches.append(self._check(len(batches) - 1, batch))
            starts.append(starts[-1] + len(batches[-1]))
            if starts[-1] > most and len(starts) - 1 > (_length(sampler) or 0):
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


def _length(sampler: Any) -> int | None:
    try:
        return len(sampler)
    except TypeError:  # torch's `BatchSampler` too raises it over a sampler without a length.
        return None


def copy_of(sampler: Any) -> Any:
    """A sampler that can be asked without moving this one's generators, counters and lists."""
    attributes = getattr(twin := copy.copy(sampler), "__dict__", {})
    for name, value in attributes.items():
        is_dataset = hasattr(value, "__getitem__") and not isinstance(
            value, list | dict | np.ndarray
        )
        if name == "sampler":
            attributes[name] = copy_of(value)
        elif not is_dataset:
            with suppress(TypeError):  # Such as an open file, which the two then share.
                attributes[name] = copy.deepcopy(value)
    return twin


def batch_with_sampler(tree: Node) -> Batch | None:
    """The tree's `batch(sampler=...)`, checked to be followed only by row-wise steps."""
    last = last_ordering_node(tree)
    for node in walk(tree):
        if isinstance(node, Batch) and node.sampler is not None and node is not last:
            raise PlanError(
                "only steps on each batch alone, such as map, can follow batch(sampler=...)",
                "put the other steps before .batch, or let the sampler do their work",
            )
    return last if isinstance(last, Batch) and last.sampler is not None else None
