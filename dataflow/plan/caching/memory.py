"""Rows in memory that a host's processes share: a counter, a table of offsets, and the records.

A writer reserves room, fills it, and only then enters it in the table. A record never changes or
moves, so readers take no lock and hand out views.
"""

from __future__ import annotations

import contextlib
import mmap
from typing import Any

from dataflow.host import machine
from dataflow.host.locks import locked
from dataflow.host.shared_memory import Handle, Segment
from dataflow.plan.caching import record
from dataflow.plan.caching.record import CachedRow
from dataflow.plan.caching.store import Store

_LOOK_EVERY = 32 << 20  # Bytes stored between two looks at the free memory.
_POPULATE_WRITE = 23  # Linux's MADV_POPULATE_WRITE


class MemoryStore(Store):
    """It stops growing at its budget, or once less than `floor` bytes of memory are free."""

    def __init__(
        self,
        name: str,
        rows: int,
        max_bytes: int | None,
        floor: int | None = None,
        known: Handle | None = None,
    ) -> None:
        self._floor = machine.free_memory() // 8 if floor is None else floor
        self._arguments = name, rows, max_bytes, self._floor
        table = 8 * (1 + rows)
        self._start = table + -table % record.ALIGNMENT

        def size() -> int:
            free = machine.free_memory()
            return self._start + (free // 2 if max_bytes is None else min(max_bytes, free))

        self._segment = Segment.of_host(f"{name} {max_bytes}", size, "cached rows", known)
        self._room = self._segment.handle.size - self._start
        words = memoryview(self._segment.memory)[:table].cast("Q")
        self._used, self._offsets = words[:1], words[1:]
        # Views of this mapping cannot be made writable, and a stray write cannot reach other ranks.
        self._readable = mmap.mmap(self._segment.descriptor, 0, access=mmap.ACCESS_READ)
        self._path = f"/proc/self/fd/{self._segment.descriptor}"

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryStore, (*self._arguments, self._segment.handle)

    def has(self, number: int) -> bool:
        return self._offsets[number] != 0

    def get(self, number: int) -> CachedRow:
        return record.decode(self._readable, self._offsets[number])

    def put(self, number: int, row: CachedRow) -> None:
        if (parts := record.encode(row)) is None:
            return
        size = record.size(parts)
        if (start := self._reserve(size)) is None:
            return
        memory, place = self._segment.memory, start
        with contextlib.suppress(OSError):  # One call is cheaper than a fault for each page.
            memory.madvise(
                _POPULATE_WRITE, start - (before := start % mmap.PAGESIZE), before + size
            )
        for part in parts:
            memory[place : (place := place + len(part))] = part
        with locked(self._path):  # Also makes other processors see the record before its offset.
            self._offsets[number] = self._offsets[number] or start

    def _reserve(self, size: int) -> int | None:
        used = self._used[0]
        if used + size > self._room:
            return None
        with locked(self._path):
            used = self._used[0]
            if used + size > self._room:
                return None
            self._used[0] = used + size
        due = used // _LOOK_EVERY != (used + size) // _LOOK_EVERY
        if due and machine.free_memory() < self._floor:
            with locked(self._path):
                self._used[0] = self._room
        return self._start + used
