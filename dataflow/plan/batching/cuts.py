"""Where an epoch is cut into batches, on one rank or on several.

In each round the ranks together take the next positions of one global order, and each makes a
batch of its share. So one number, the cursor, says what has been consumed, at any world size.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dataflow.core.arrays import Indices


@dataclass(frozen=True, eq=False, repr=False)
class BatchCuts:
    """Rows that are not batched count as batches of one."""

    samples: int  # In the whole epoch.
    size: int = 1  # Of a full batch on one rank.
    drop_last: bool = False
    contiguous: bool = False  # A rank takes neighbouring positions, not every world_size-th.
    world_size: int = 1

    @property
    def stride(self) -> int:
        """How many positions a full round takes."""
        return self.size * self.world_size

    def end(self, cursor: int) -> int:
        """Where an epoch that goes on from `cursor` ends."""
        return self.samples - ((self.samples - cursor) % self.stride if self.drop_last else 0)

    def rounds(self, cursor: int = 0) -> int:
        """How many batches each rank gets from `cursor` on."""
        return -(-(self.end(cursor) - cursor) // self.stride)

    def pads(self, cursor: int = 0) -> bool:
        """Whether the samples are too few to give every rank one in every round."""
        return self.end(cursor) - cursor < self.rounds(cursor) * self.world_size

    def round_end(self, cursor: int) -> int:
        """The cursor after the round that begins at `cursor`."""
        left, world = self.end(cursor) - cursor, self.world_size
        if self.size > 1 and 0 < left - self.stride < world:
            # A full round would leave some ranks nothing for the last, so the two share evenly.
            return cursor + max(1, left // 2 // world) * world
        return cursor + min(left, self.stride)

    def cursor_after(self, rounds: int) -> int:
        """The cursor after that many rounds from an epoch's start."""
        full = min(rounds, max(0, self.rounds() - 2))
        cursor = full * self.stride
        for _ in range(rounds - full):
            cursor = self.round_end(cursor)
        return cursor

    def share(self, start: int, stop: int, rank: int) -> range:
        """One rank's positions among those from `start` to `stop`."""
        if self.contiguous:
            count, world = stop - start, self.world_size
            return range(start + count * rank // world, start + count * (rank + 1) // world)
        return range(start + rank, stop, self.world_size)


@dataclass(frozen=True, eq=False, repr=False)
class GroupCuts(BatchCuts):
    """Batches that must end at given positions. In each round every rank takes the next one.

    Where the last round would lack some, `drop_last` leaves it out. Otherwise as many of the last
    batches are cut in two.
    """

    edges: Indices = field(kw_only=True)  # Where each batch starts, and where the last one ends.

    def _batches_after(self, cursor: int) -> int:
        return len(_after(self.edges, cursor))

    def end(self, cursor: int) -> int:
        spare = self._batches_after(cursor) % self.world_size if self.drop_last else 0
        return int(self.edges[-1 - spare])

    def rounds(self, cursor: int = 0) -> int:
        whole, spare = divmod(self._batches_after(cursor), self.world_size)
        return whole + (spare > 0 and not self.drop_last)

    def round_end(self, cursor: int) -> int:
        return self._round(cursor)[-1]

    def cursor_after(self, rounds: int) -> int:
        ends = np.sort(np.concatenate([self.edges, self._further_edges(0)]))
        return int(ends[min(rounds * self.world_size, len(ends) - 1)])

    def share(self, start: int, stop: int, rank: int) -> range:
        edges = self._round(start)
        return range(*edges[rank : rank + 2]) if rank + 1 < len(edges) else range(0)

    def _round(self, cursor: int) -> list[int]:
        """The edges of the batches in the round that begins at `cursor`."""
        world = self.world_size
        ends = np.concatenate([_after(self.edges, cursor)[:world], self._further_edges(cursor)])
        return [cursor, *np.sort(ends)[:world].tolist()]

    def _further_edges(self, cursor: int) -> Indices:
        """Cuts that fill the last round. A later cursor on the way there finds the same ones."""
        lacking = 0 if self.drop_last else -self._batches_after(cursor) % self.world_size
        found = _after(self._middles, cursor)[::-1][:lacking]
        if len(found) == lacking:
            return found
        return np.concatenate([found, _after(self._others, cursor)[::-1][: lacking - len(found)]])

    @cached_property
    def _middles(self) -> Indices:
        starts, ends = self.edges[:-1], self.edges[1:]
        middles: Indices = ((starts + ends + 1) // 2)[ends - starts > 1]
        return middles

    @cached_property
    def _others(self) -> Indices:
        return np.setdiff1d(np.arange(self.edges[-1]), np.concatenate([self.edges, self._middles]))


def _after(positions: Indices, cursor: int) -> Indices:
    return positions[np.searchsorted(positions, cursor, "right") :]
