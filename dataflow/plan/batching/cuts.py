"""Where an epoch is cut into batches, on one rank or on several.

In each round the ranks together take the next positions of one global order, and each makes a
batch of its share. So one number, the cursor, says what has been consumed, at any world size.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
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
