"""The shared memory that batches travel in: the driver leases slots, and workers fill them."""

from __future__ import annotations

import math
import mmap
import threading
import weakref
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from dataflow.core.arrays import Array
from dataflow.host import forks
from dataflow.host.loans import Loans
from dataflow.host.shared_memory import Handle, Segment
from dataflow.kernels.resample.copy import copy_past_cache
from dataflow.runtime.transport.memory_check import REMEDY, arena_label, check_memory

SMALL = 32 << 10  # Arrays below this are copied, so that keeping labels holds no slot.
USER_SLOTS = 3  # A loop holds two batches as it asks for the next, and one may be on its way.
_ALIGNMENT = 64
_LARGE = 24 << 20  # A slot of this size is for batches that are sure to be split, if any can be.
_RECENT = 16  # Slots grow once two of so many results in a row have not fitted.
_PATIENCE = 32  # They shrink once at least so many in a row would have fitted in half the size.


class SlotRef(NamedTuple):
    """Where a slot lies, for the worker that fills it."""

    arena: Handle
    offset: int
    size: int


class Lease(NamedTuple):
    """The slot is in use while `memory` or any view of it lives."""

    slot: SlotRef
    memory: Array
    arena: _Arena
    slots: Slots

    def hand_out(self) -> bool:
        return self.slots.hand_out(self)


class _Arena:
    """Equal slots in one segment. Each takes its pages when it is first used."""

    def __init__(self, count: int, size: int, purpose: str) -> None:
        self.size = size
        self.segment = Segment.create(count * size, purpose, REMEDY, False, arena_label())
        self.free = deque(size * n for n in reversed(range(count)))
        self.reserved: set[int] = set()  # The slots that have their pages.
        self.inherited: set[int] = set()  # The slots that are left to forked children.
        self.lent: dict[int, int] = {}  # The user's slots, with `forks.count()` as each was lent.
        self._retired = False

    def release(self, offset: int) -> None:
        if self.lent.pop(offset, now := forks.count()) != now:
            # A child may be reading the batch, and we cannot tell when it is done.
            self.inherited.add(offset)
            return
        self.free.append(offset)
        if self._retired:
            self.retire()

    def retire(self) -> None:
        """Give back each slot's pages as it comes free, so that the next arena can have them.

        No slot is used again after that: a GPU that has pinned it would read the old pages.
        """
        self._retired = True
        while self.free:
            self.segment.discard(self.free.pop(), self.size)


class _SlotSize:
    """The size that suits the recent results. A lone large one is copied, and changes nothing."""

    def __init__(self, expected: int, slots: int) -> None:
        self.bytes = _round_up(expected + expected // 256, mmap.PAGESIZE) * (expected >= SMALL)
        self._recent: deque[int] = deque(maxlen=_RECENT)
        self._patience = max(_PATIENCE, 2 * slots)
        self._small = self._largest_small = 0  # How many results in a row were, and their most.

    def note(self, needed: int) -> None:
        self._recent.append(needed)
        if needed > self.bytes:
            usual = sorted(self._recent)[-2:][0]  # The second largest, unless it is the first.
            if usual > self.bytes:
                self.bytes = _with_room(usual)
        if 2 * needed >= self.bytes:
            self._small = self._largest_small = 0
            return
        self._small += 1
        self._largest_small = max(self._largest_small, needed)
        if self._small >= self._patience:
            self.bytes = _with_room(self._largest_small)
            self._small = self._largest_small = 0
            self._patience *= 2  # Sizes that come and go must not keep replacing the arena.


class Slots:
    """A loader's slots. When they no longer suit, a new arena takes over the old one's memory.

    Large batches are split, so that only `ahead_if_large` of them are under way.
    """

    def __init__(
        self, tasks_ahead: int, size: int, world_size: int = 1, ahead_if_large: int | None = None
    ) -> None:
        self._tasks_ahead, self._ahead_if_large = tasks_ahead, ahead_if_large or tasks_ahead
        self._world_size = world_size
        self._lock = threading.Lock()
        self._held: list[weakref.ref[Array]] = []
        self._loans: Loans[tuple[_Arena, int]] = Loans()
        self._arena: _Arena | None = None
        self._size = _SlotSize(size, tasks_ahead + USER_SLOTS)

    @property
    def _count(self) -> int:
        is_large = self._size.bytes >= _LARGE
        return (self._ahead_if_large if is_large else self._tasks_ahead) + USER_SLOTS

    @property
    def _purpose(self) -> str:
        return f"{self._count} batches in flight"

    def note_result(self, needed: int) -> None:
        """Tell of a result that took, or would have taken, `needed` bytes of a slot."""
        with self._lock:
            self._size.note(needed)

    def prepare(self) -> None:
        """Make the arena now, so that a shortage shows before any worker starts."""
        with self._lock:
            self._suitable_arena()

    def lease(self) -> Lease | None:
        """The slot that was freed last, whose pages are warm. Without one, results are copied."""
        with self._lock:
            arena = self._suitable_arena()
            if arena is None or not arena.free:
                return None
            offset = arena.free.pop()
            memory = np.frombuffer(arena.segment.memory, np.uint8, arena.size, offset)
            self._loans.lend(memory, (arena, offset))
            new = offset not in arena.reserved
            arena.reserved.add(offset)
        if new:  # Taking every slot's pages at the start would delay the first batch.
            arena.segment.reserve(offset, arena.size, self._purpose, REMEDY)
        return Lease(SlotRef(arena.segment.handle, offset, arena.size), memory, arena, self)

    def hand_out(self, lease: Lease) -> bool:
        """Whether the user may keep this slot. One who holds `USER_SLOTS` already gets a copy."""
        self._held = [memory for memory in self._held if memory() is not None]
        if len(self._held) >= USER_SLOTS:
            return False
        self._held.append(weakref.ref(lease.memory))
        lease.arena.lent[lease.slot.offset] = forks.count()
        return True

    def _take_back(self) -> None:
        for arena, offset in self._loans.collect():
            arena.release(offset)

    def _suitable_arena(self) -> _Arena | None:
        self._take_back()
        old, size = self._arena, self._size.bytes
        if old is not None and old.size == size and (old.free or not old.inherited):
            return old
        if size > (old.size if old else 0):
            replaced = old.size * len(old.reserved) if old else None
            check_memory(size * self._count, self._purpose, self._world_size, replaced)
        if old is not None:
            old.retire()
        self._arena = old = None  # Under `ulimit -v`, its mapping may be in the way.
        if size:
            self._arena = _Arena(self._count, size, self._purpose)
        return self._arena


class SlotWriter:
    """Hands out a slot's memory within one task, and ordinary memory once the slot is full.

    The first `used` bytes are taken. Of a slot that `is_shared` with other parts of its batch, it
    may use only what they all allocate alike.
    """

    def __init__(self, memory: Array, used: int = 0, is_shared: bool = False) -> None:
        self._memory = memory
        self._used = _round_up(used, _ALIGNMENT)
        self._is_shared = is_shared
        self._spilled: set[int] = set()
        self.needed = self._used  # The size of a slot that would have held everything.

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
        if (offset := offset_in(self._memory, data)) is None and not self._is_shared:
            copy = self.allocate(source.shape, source.dtype)
            if (offset := offset_in(self._memory, copy.data)) is not None:
                copy_past_cache(source, copy)
        return offset


def offset_in(slot: Array, data: memoryview) -> int | None:
    offset: int = np.frombuffer(data, np.uint8).ctypes.data - slot.ctypes.data
    return offset if 0 <= offset < len(slot) else None


def _with_room(size: int) -> int:
    """A slot's size for results that vary around `size`."""
    return _round_up(size + size // 4, mmap.PAGESIZE)


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
