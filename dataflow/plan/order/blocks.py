"""Blocks: runs of rows that are stored together, and so are cheap only if read together."""

from __future__ import annotations

import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dataflow.core.arrays import Indices

_SOURCE_BITS = 32
_MOST_LOOSE = 1 << 14


@dataclass(frozen=True, eq=False, repr=False)
class Blocks:
    """How a reader's rows, in its own order, fall into blocks. None is empty."""

    ends: Indices  # The row after each block's last.
    sizes: Indices  # The bytes that each takes in memory.
    ids: Indices  # Unique over all sources. -1 marks rows that are stored singly.

    @classmethod
    def of_source(cls, counts: Indices, sizes: Indices) -> Blocks:
        # The random high bits only tell this source's ids from another's. No order depends on it.
        mark = random.SystemRandom().getrandbits(30) << _SOURCE_BITS
        return cls(np.cumsum(counts, dtype=np.int64), sizes, mark + np.arange(len(counts)))

    @classmethod
    def joined(cls, parts: Sequence[tuple[Blocks | None, int]]) -> Blocks | None:
        """The blocks of readers laid end to end, given each one's blocks and length."""
        stored = [blocks for blocks, length in parts if blocks is not None and length]
        if not stored:
            return None
        row_size = sum(int(b.sizes.sum()) for b in stored) // sum(b.rows for b in stored)
        every = [cls._loose(length, row_size) if b is None else b for b, length in parts]
        return cls(
            np.cumsum(np.concatenate([blocks.counts for blocks in every])),
            np.concatenate([blocks.sizes for blocks in every]),
            np.concatenate([blocks.ids for blocks in every]),
        )

    @classmethod
    def _loose(cls, length: int, row_size: int) -> Blocks:
        count = min(length, _MOST_LOOSE)
        ends = np.arange(1, count + 1) * length // max(count, 1)
        return cls(ends, np.diff(ends, prepend=0) * row_size, np.full(count, -1))

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def rows(self) -> int:
        return int(self.ends[-1]) if len(self) else 0

    @property
    def counts(self) -> Indices:
        return np.diff(self.ends, prepend=0)

    def digest(self) -> str:
        """Stands for the layout in a state's fingerprint."""
        layout = np.concatenate([self.ends, self.sizes]).astype("<i8")
        return hashlib.sha256(layout.data).hexdigest()

    def rows_of(self, number: int) -> range:
        return range(self.ends[number - 1] if number else 0, self.ends[number])

    def find(self, rows: Indices) -> Indices:
        """The number of the block that holds each row."""
        return np.searchsorted(self.ends, rows, "right").astype(np.int64, copy=False)

    def span(self, start: int, stop: int) -> Blocks:
        """The blocks of the rows from `start` to `stop`."""
        return self._ending(np.clip(self.ends, start, max(start, stop)) - start)

    def picked(self, rows: Indices) -> Blocks | None:
        """The blocks of some rows, which may repeat. None unless they are in ascending order."""
        if (rows[1:] < rows[:-1]).any():
            return None
        return self._ending(np.searchsorted(rows, self.ends).astype(np.int64, copy=False))

    def numbers(self, ids: Indices) -> Indices:
        """For a source's own blocks: the numbers of those among `ids`."""
        first = int(self.ids[0])
        own: Indices = ids[ids >> _SOURCE_BITS == first >> _SOURCE_BITS]
        return own - first

    def _ending(self, ends: Indices) -> Blocks:
        kept = np.diff(ends, prepend=0) > 0
        return Blocks(ends[kept], self.sizes[kept], self.ids[kept])
