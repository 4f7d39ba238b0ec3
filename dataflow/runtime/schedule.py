"""Turns an epoch into one rank's tasks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from dataflow.plan.batching.cuts import BatchCuts
from dataflow.runtime.task import Task


@dataclass(frozen=True, eq=False, repr=False)
class Schedule:
    cuts: BatchCuts
    rank: int = 0
    rows_per_task: int = 1  # Above 1 only for single rows, which are too cheap for a task each.
    may_pad: bool = False  # Whether an epoch needs padding is not known in advance.

    def tasks(self, seed: int, epoch: int, cursor: int = 0) -> Iterator[Task]:
        """This rank's tasks from `cursor` to the end of the epoch."""
        cuts, world = self.cuts, self.cuts.world_size
        end, padded = cuts.end(cursor), self.may_pad or cuts.pads(cursor)
        while cursor < end:
            ends = [cuts.round_end(cursor)]
            while len(ends) < self.rows_per_task and end - ends[-1] >= world:
                ends.append(cuts.round_end(ends[-1]))
            positions = cuts.share(cursor, ends[-1], self.rank)
            valid = bool(positions) if padded else None
            filler = self.rank % cuts.samples
            positions = positions or range(filler, filler + 1)
            cursors = [None if after == end else after for after in ends]
            yield Task(seed, epoch, cursor, positions, cursors, valid, never_empty=world > 1)
            cursor = ends[-1]
