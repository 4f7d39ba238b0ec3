"""Random orders that are computed where they are looked up, and so cost no memory or start-up."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from dataflow.core.arrays import Indices
from dataflow.core.rng import Keys, derive, derive_all, random_order

# A Feistel network over few bits is measurably uneven, and a table this short is cheap.
_LONGEST_TABLE = 1 << 16
_ROUNDS = 6
_KEPT_TABLES = 8  # A shuffle below a repeat has an order for each pass.


class Permutations:
    """The random orders of `range(length)`. Each shuffle has its own, and keeps its latest."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._table = lru_cache(_KEPT_TABLES)(lambda key: random_order(length, key).astype("u2"))

    def __reduce__(self) -> tuple[Any, ...]:
        return Permutations, (self._length,)

    def at(self, indices: Indices, key: int) -> Indices:
        """`permute`, for an order that is looked up again and again."""
        if self._length > _LONGEST_TABLE:
            return permute(indices, self._length, key)
        return self._table(key)[indices].astype(np.int64)


def permute(indices: Indices, length: int, key: int) -> Indices:
    """The entries at `indices` of the random order of `range(length)` that `key` chooses."""
    if length <= _LONGEST_TABLE:
        return random_order(length, key)[indices]
    bits = (length - 1).bit_length()
    values = _feistel(indices.astype(np.uint64), bits, key)
    # Walking a cycle until it is back in range keeps the map one-to-one.
    while (outside := np.flatnonzero(values >= length)).size:
        values[outside] = _feistel(values[outside], bits, key)
    return values.astype(np.int64)


def _feistel(values: Keys, bits: int, key: int) -> Keys:
    high_bits, low_bits = bits // 2, bits - bits // 2
    high, low = values >> np.uint64(low_bits), values & np.uint64((1 << low_bits) - 1)
    for turn in range(_ROUNDS):
        noise = derive_all(derive(key, turn), low) >> np.uint64(64 - high_bits)
        high, low = low, high ^ noise
        high_bits, low_bits = low_bits, high_bits
    joined: Keys = high << np.uint64(low_bits) | low
    return joined
