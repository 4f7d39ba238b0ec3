"""A packed value in shared memory, so that its arrays exist once however many workers read it."""

from __future__ import annotations

import pickle
from typing import Any, NamedTuple

from dataflow.runtime.packing import Packed
from dataflow.shm import Handle, Segment


class Label(NamedTuple):
    """What a worker needs to open a parcel."""

    segment: Handle
    pieces: list[tuple[int, int]]  # The offset and size of the pickle, and then of each buffer.

    def unpack(self) -> Any:
        """The value. Writing to one of its arrays changes this process's copy alone."""
        shared = memoryview(Segment.attach(self.segment, private=True).memory)
        data, *buffers = (shared[offset : offset + size] for offset, size in self.pieces)
        return pickle.loads(data, buffers=buffers)


class Parcel:
    """Its label can be opened for as long as the parcel lives."""

    def __init__(self, packed: Packed) -> None:
        parts = [memoryview(packed.data), *packed.buffers]
        pieces, size = [], 0
        for part in parts:
            pieces.append((size, part.nbytes))
            size += part.nbytes + -part.nbytes % 64
        self._segment = Segment.create(
            size, "the pipeline's arrays", "keep less in memory, or pass executor='thread'"
        )
        for part, (offset, length) in zip(parts, pieces, strict=True):
            self._segment.memory[offset : offset + length] = part
        self.label = Label(self._segment.handle, pieces)
