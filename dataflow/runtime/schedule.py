"""Deals an epoch's positions to ranks and steps.

At each step the ranks together take the next positions of one global order, so a single number,
the cursor, says what has been consumed, at any world size.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from dataflow.plan.reader import Batching
from dataflow.runtime.task import Task


@dataclass(frozen=True)
class Schedule:
    """One rank's tasks. Single rows count as batches of one, of which a task may hold `span`."""

    batching: Batching
    span: int = 1
    rank: int = 0
    world_size: int = 1

    @property
    def stride(self) -> int:
        """The positions that a full step takes, over all ranks."""
        return self.batching.size * self.world_size

    def end(self, cursor: int) -> int:
        """Where an epoch that goes on from `cursor` ends."""
        samples = self.batching.samples
        return samples - (samples - cursor) % self.stride if self.batching.drop_last else samples

    def steps(self, cursor: int = 0) -> int:
        return -(-(self.end(cursor) - cursor) // self.stride)

    def pads(self, cursor: int = 0) -> bool:
        """Whether the samples are too few to give every rank one at every step."""
        return self.end(cursor) - cursor < self.steps(cursor) * self.world_size

    def cursor_after(self, steps: int) -> int:
        """The cursor after that many steps from an epoch's start."""
        whole = min(steps, max(0, self.steps() - 2))
        cursor = whole * self.stride
        for _ in range(steps - whole):
            cursor = self._step_end(cursor)
        return cursor

    def tasks(self, seed: int, epoch: int, cursor: int = 0) -> Iterator[Task]:
        """This rank's tasks from `cursor` to the end of the epoch."""
        end, world = self.end(cursor), self.world_size
        padded = self.pads(cursor)
        while cursor < end:
            if self.span > 1 and end - cursor >= world:
                stop = cursor + min(self.span, (end - cursor) // world) * world
                ends = range(cursor + world, stop + 1, world)
            else:
                stop = self._step_end(cursor)
                ends = range(stop, stop + 1)
            positions = self._share(cursor, stop)
            valid = bool(positions) if padded else None
            filler = self.rank % self.batching.samples
            positions = positions or range(filler, filler + 1)
            yield Task(
                seed, epoch, cursor, positions, ends, stop == end, valid, never_empty=world > 1
            )
            cursor = stop

    def _step_end(self, cursor: int) -> int:
        left, world = self.end(cursor) - cursor, self.world_size
        if self.batching.size > 1 and 0 < left - self.stride < world:
            # A full step would leave some ranks nothing for the last, so the two share evenly.
            return cursor + max(1, left // 2 // world) * world
        return cursor + min(left, self.stride)

    def _share(self, start: int, stop: int) -> range:
        rank, world = self.rank, self.world_size
        if self.batching.contiguous:
            count = stop - start
            return range(start + count * rank // world, start + count * (rank + 1) // world)
        return range(start + rank, stop, world)
