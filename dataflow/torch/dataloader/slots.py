"""Shared memory that a worker fills with one batch after another.

torch takes new shared memory for each tensor, and its page faults cost about as much as decoding
the images. Here a worker writes to a slot again once the driver has dropped the slot's batch.
"""

from __future__ import annotations

import itertools
import os
import weakref
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from dataflow.core.arrays import Array
from dataflow.errors import DataflowError
from dataflow.host import forks
from dataflow.host.loans import Loans
from dataflow.host.memfd import has_memfd
from dataflow.host.shared_memory import Handle, Segment

# A slot's first byte. The worker sets the second state, and the driver the others.
_FREE, _SENT, _RETIRED = range(3)
_ALIGNMENT = 64
_MOST_SLOTS = 16  # For each worker. While the user keeps more batches, they travel as torch's do.


def aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


class Slots:
    """One worker's slots. `driver` is the key of the `Mappings` that receive them."""

    def __init__(self, driver: int) -> None:
        self._driver = driver
        self._segments: list[Segment] = []
        self._most = _MOST_SLOTS if has_memfd() else 0

    def take(self, size: int) -> Slot | None:
        """A free slot for tensors whose `aligned` sizes add up to `size`, if there can be one."""
        size += _ALIGNMENT
        for segment in list(self._segments):
            state = segment.memory[0]
            if state == _FREE and segment.handle.size >= size:
                return self._slot(segment)
            if state != _SENT:
                self._segments.remove(segment)
        if len(self._segments) >= self._most:
            return None
        try:
            self._segments.append(Segment.create(size, "batches", "use smaller batches"))
        except DataflowError:
            return None
        return self._slot(self._segments[-1])

    def _slot(self, segment: Segment) -> Slot:
        return Slot(segment, (self._driver, os.getpid(), [s.handle for s in self._segments]))


class Slot:
    """The room of one batch. It unpickles as an array, whose end frees the slot."""

    def __init__(self, segment: Segment, sender: tuple[int, int, list[Handle]]) -> None:
        self._segment, self._sender = segment, sender
        self._used, self._is_delivered = _ALIGNMENT, False

    def allocate(self, dtype: torch.dtype, shape: tuple[int, ...]) -> Column:
        column = Column(self, self._used, _view(self._segment.memory, self._used, dtype, shape))
        self._used += aligned(column.tensor.nbytes)
        return column

    def deliver(self, column: Column) -> Column:
        """What stands for a column in the batch."""
        self._is_delivered = True
        return column

    def finish(self) -> None:
        """Called once the batch is whole. After an error, the slot is still free."""
        if self._is_delivered:
            self._segment.memory[0] = _SENT

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (self._segment.handle, *self._sender)


class Column:
    """A tensor in a slot. It unpickles as that tensor."""

    def __init__(self, slot: Slot, offset: int, tensor: torch.Tensor) -> None:
        self.slot, self._offset, self.tensor = slot, offset, tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return _view, (self.slot, self._offset, self.tensor.dtype, tuple(self.tensor.shape))


class OwnMemory:
    """Stands for both `Slots` and `Slot` in the caller, where a batch is in ordinary tensors."""

    class Column(NamedTuple):
        tensor: torch.Tensor

    def take(self, size: int) -> OwnMemory:
        return self

    def allocate(self, dtype: torch.dtype, shape: tuple[int, ...]) -> Any:
        return self.Column(torch.empty(shape, dtype=dtype, device="cpu"))

    def deliver(self, column: Any) -> Any:
        return column.tensor

    def finish(self) -> None:
        """There is nothing to tell another process."""


def _view(memory: Any, offset: int, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    flat = torch.frombuffer(memory, dtype=dtype, count=torch.Size(shape).numel(), offset=offset)
    # Not `view`, whose result autograd would treat as part of another tensor.
    return flat.resize_(shape)


class Mappings:
    """The slots of an iterator's workers, which the driver keeps mapped.

    Reading a batch through a new mapping takes nearly three times as long.
    """

    # Batches are unpickled by torch's queue, which knows nothing of the iterator. Not a global,
    # since `close` may run at exit, when those are gone.
    by_key: ClassVar[weakref.WeakValueDictionary[int, Mappings]] = weakref.WeakValueDictionary()

    def __init__(self) -> None:
        self.key = next(_keys)
        self._by_worker: dict[int, dict[Handle, Segment]] = {}
        # Each batch's worker and slot, and `forks.count()` as it came.
        self._loans: Loans[tuple[int, Handle, int]] = Loans()
        self.by_key[self.key] = self

    def receive(self, handle: Handle, worker: int, alive: list[Handle]) -> Array:
        """The slot's memory. `alive` are the slots that the worker still has."""
        kept = {h: s for h, s in self._by_worker.get(worker, {}).items() if h in alive}
        if handle not in kept:
            kept[handle] = Segment.attach(handle)
        self._by_worker[worker] = kept
        array = np.frombuffer(kept[handle].memory, np.uint8)
        self._loans.lend(array, (worker, handle, forks.count()))
        return array

    def free_dropped(self) -> None:
        """Give the slots of dropped batches back to their workers."""
        for worker, handle, forks_before in self._loans.collect():
            if (segment := self._by_worker.get(worker, {}).get(handle)) is not None:
                # After a fork, another process may hold the batch too.
                segment.memory[0] = _FREE if forks_before == forks.count() else _RETIRED

    def close(self) -> None:
        self.by_key.pop(self.key, None)
        self._by_worker.clear()


_keys = itertools.count()


def _receive(handle: Handle, driver: int, worker: int, alive: list[Handle]) -> Array:
    if (mappings := Mappings.by_key.get(driver)) is None:  # No worker is left to use it again.
        return np.frombuffer(Segment.attach(handle).memory, np.uint8)
    return mappings.receive(handle, worker, alive)
