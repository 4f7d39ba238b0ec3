"""Where fetched blocks are kept, and the kind that serves the threads of one process."""

from __future__ import annotations

import copy
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from dataflow.core.arrays import Indices

BlockRow = dict[str, Any]  # A large value may be a memoryview when it is stored, and is then bytes.
Load = Callable[[int], Iterable[BlockRow]]


class BlockMemory(ABC):
    """A block stays while any thread holds it. The others go, least recently held first."""

    @abstractmethod
    def hold(self, numbers: set[int], spare: int) -> None:
        """Make these this thread's blocks, and keep at most `spare` bytes that nobody holds."""

    @abstractmethod
    def has(self, number: int) -> bool: ...

    @abstractmethod
    def fill(self, number: int, load: Load, wait: bool = True) -> None:
        """Load a block unless it is there. If another is loading it, wait for that or return."""

    @abstractmethod
    def row(self, number: int, offset: int) -> BlockRow:
        """A row, the caller's own, of a block that this thread holds and has filled.

        An `offset` of -1 gives the last.
        """


class PrivateBlocks(BlockMemory):
    def __init__(self, sizes: Indices) -> None:
        self._sizes = sizes
        self._blocks: dict[int, list[BlockRow]] = {}
        self._total = 0
        self._held = weakref.WeakKeyDictionary[threading.Thread, set[int]]()
        self._loading = weakref.WeakValueDictionary[int, threading.Semaphore]()
        self._lock = threading.Lock()

    def hold(self, numbers: set[int], spare: int) -> None:
        with self._lock:
            thread = threading.current_thread()
            if numbers is self._held.get(thread):
                return
            for number in self._held.get(thread, set()) - numbers:
                if number in self._blocks:
                    self._blocks[number] = self._blocks.pop(number)
            self._held[thread] = numbers
            if self._total <= spare:
                return
            held = set().union(*(own for t, own in self._held.items() if t.is_alive()))
            for number in [n for n in reversed(self._blocks) if n not in held]:
                spare -= int(self._sizes[number])
                if spare < 0:
                    del self._blocks[number]
                    self._total -= int(self._sizes[number])

    def has(self, number: int) -> bool:
        return number in self._blocks

    def fill(self, number: int, load: Load, wait: bool = True) -> None:
        with self._lock:
            turn = self._loading.setdefault(number, threading.Semaphore())
        if not turn.acquire(wait):
            return
        try:
            if number not in self._blocks:
                rows = [
                    {name: bytes(v) if isinstance(v, memoryview) else v for name, v in row.items()}
                    for row in load(number)
                ]
                with self._lock:
                    self._blocks[number] = rows
                    self._total += int(self._sizes[number])
        finally:
            turn.release()

    def row(self, number: int, offset: int) -> BlockRow:
        with self._lock:
            row = self._blocks[number][offset]
        return {name: v if type(v) is bytes else copy.deepcopy(v) for name, v in row.items()}
