"""Memory for batches that stay in this process. Used pages are far cheaper than new ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from dataflow.core.arrays import Array
from dataflow.host.loans import Loans

_LEAST_BYTES = 1 << 20  # The system's allocator keeps smaller blocks by itself.
_MOST_KEPT = 4


class Recycler:
    """A block is used again once the last array that views it is gone.

    Threads share it without a lock, which Ctrl-C or a fork could leave held.
    """

    def __init__(self) -> None:
        self._loans: Loans[Array] = Loans(_MOST_KEPT)

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size < _LEAST_BYTES or dtype.hasobject:
            return np.empty(shape, dtype)
        block = self._take(size)
        # Every view of this keeps it alive, since it lies on a buffer and not on another array.
        # It begins at a cache line, which lets the kernels write past the cache.
        memory = np.frombuffer(block.data, np.uint8, size, -block.ctypes.data % 64)
        self._loans.lend(memory, block)
        return memory.view(dtype).reshape(shape)

    def _take(self, size: int) -> Array:
        block = self._loans.take(lambda block: size + 64 <= len(block) <= 2 * size)
        return np.empty(size + 64, np.uint8) if block is None else block
