"""The shared memory that batches travel in: the driver leases slots, and workers fill them."""

from __future__ import annotations

import math
import mmap
import os
import threading
import weakref
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from dataflow.core.arrays import Array
from dataflow.host.shared_memory import Handle, Segment, require_memory

SMALL = 32 << 10  # Arrays below this are copied, so that keeping labels holds no slot.
_USER_SLOTS = 3  # A loop holds two batches as it asks for the next, and one may be on its way.
_ALIGNMENT = 64


class SlotRef(NamedTuple):
    """Where a slot lies, for the worker that fills it."""

    arena: Handle
    offset: int
    size: int


class Lease(NamedTuple):
    """The slot is in use while `memory` or any view of it lives."""

    slot: SlotRef
    memory: Array
    arena: Segment
    slots: Slots

    def hand_out(self) -> bool:
        return self.slots.hand_out(self)


class Slots:
    """Equal slots in one arena. When a result outgrows them, a larger arena takes its place."""

    _forks = 0  # Of this process.

    @classmethod
    def count_fork(cls) -> None:
        cls._forks += 1

    def __init__(self, tasks_ahead: int, size: int) -> None:
        self._count = tasks_ahead + _USER_SLOTS
        self._lock = threading.Lock()
        self._held: list[weakref.ref[Array]] = []
        self._arena: Segment | None = None
        self._free: deque[int] = deque()
        self._reserved: set[int] = set()  # The slots that have their pages.
        self._shortage = (
            f"{self._count} batches in flight",
            "use fewer workers or smaller batches, or leave images as uint8",
        )
        self._size = 0
        self._lent_at: int | None = None  # `_forks` when a slot of this arena was first lent.
        self._wanted = size + size // 256 if size >= SMALL else 0

    def grow(self, needed: int) -> None:
        """Make later slots hold `needed` bytes, with room for results that vary."""
        if needed > self._wanted:
            self._wanted = needed + needed // 4

    def prepare(self) -> None:
        with self._lock:
            # A forked child may be reading a batch, and we cannot tell when it is done.
            if self._wanted > self._size or self._lent_at not in (None, self._forks):
                size = _round_up(self._wanted, mmap.PAGESIZE)
                require_memory(size * self._count, *self._shortage)
                self._arena = Segment.create(size * self._count, *self._shortage, reserve=False)
                self._reserved = set()
                self._size, self._lent_at = size, None
                self._free = deque(size * n for n in reversed(range(self._count)))

    def lease(self) -> Lease | None:
        """The slot that was freed last, whose pages are warm. Without one, results are copied."""
        self.prepare()
        with self._lock:
            if self._arena is None or not self._free:
                return None
            offset = self._free.pop()
            memory = np.frombuffer(self._arena.memory, np.uint8, self._size, offset)
            weakref.finalize(memory, self._free.append, offset).atexit = False
            lease = Lease(
                SlotRef(self._arena.handle, offset, self._size), memory, self._arena, self
            )
            new = offset not in self._reserved
            self._reserved.add(offset)
        if new:  # Taking every slot's pages at the start would delay the first batch.
            lease.arena.reserve(offset, lease.slot.size, *self._shortage)
        return lease

    def hand_out(self, lease: Lease) -> bool:
        """Whether the user may keep this slot. One who holds `_USER_SLOTS` already gets a copy."""
        self._held = [memory for memory in self._held if memory() is not None]
        if len(self._held) >= _USER_SLOTS:
            return False
        self._held.append(weakref.ref(lease.memory))
        with self._lock:
            if lease.arena is self._arena and self._lent_at is None:
                self._lent_at = self._forks
        return True


os.register_at_fork(before=Slots.count_fork)


class SlotWriter:
    """Hands out a slot's memory within one task, and ordinary memory once the slot is full."""

    def __init__(self, memory: Array) -> None:
        self._memory = memory
        self._address = memory.ctypes.data
        self._used = 0
        self._spilled: set[int] = set()
        self.needed = 0  # The size of a slot that would have held everything.

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size < SMALL or dtype.hasobject:
            return np.empty(shape, dtype)
        self.needed += _round_up(size, _ALIGNMENT)
        if self._used + size > len(self._memory):
            array = np.empty(shape, dtype)
            self._spilled.add(array.ctypes.data)
            return array
        start, self._used = self._used, self._used + _round_up(size, _ALIGNMENT)
        return self._memory[start : start + size].view(dtype).reshape(shape)

    def place(self, data: memoryview) -> int | None:
        """The offset of `data` in the slot, copying it there if need be. None if it has no room."""
        source = np.frombuffer(data, np.uint8)
        if source.ctypes.data in self._spilled:
            return None
        if self._offset(source) is None:
            copy = self.allocate(source.shape, source.dtype)
            if self._offset(copy) is None:
                return None
            copy[:], source = source, copy
        return self._offset(source)

    def _offset(self, array: Array) -> int | None:
        offset: int = array.ctypes.data - self._address
        return offset if 0 <= offset < len(self._memory) else None


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
