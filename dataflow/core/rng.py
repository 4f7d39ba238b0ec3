"""Counter-based randomness: every draw is a hash of where it is made, so nothing has state to save.

The hash is SplitMix64's finaliser. Draws use integer and exactly rounded arithmetic only, so they
are the same on every processor. Changing a constant here changes every user's batches.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]

# The first counter of `derive(seed, ...)`, which keeps the uses of one seed independent.
DRAW_STREAM = 0  # The draws of ops and functions.
ORDER_STREAM = 1  # Shuffles, samples, mixes, and the choice of a failed sample's replacement.
INPUT_STREAM = 2  # The seed of each further input of a step.
ITERABLE_STREAM = 3  # The shuffle of an iterable.
SPLIT_STREAM = 4
SAMPLER_STREAM = 5  # The global generators, while a user's batch sampler is asked.

_MASK = (1 << 64) - 1
_STEP = 0x9E3779B97F4A7C15
_FIRST = 0xBF58476D1CE4E5B9
_SECOND = 0x94D049BB133111EB
_UNIT = 2.0**-53
# NumPy would make an array of a scalar in each operation.
_AS_ARRAYS = [np.array(n, np.uint64) for n in (_STEP, _FIRST, _SECOND, 30, 27, 31)]


def _mix(value: int) -> int:
    value = ((value ^ value >> 30) * _FIRST) & _MASK
    value = ((value ^ value >> 27) * _SECOND) & _MASK
    return value ^ value >> 31


def derive(key: int, *counters: int) -> int:
    """A 64-bit key that is independent of `key` and differs for any other `counters`."""
    for counter in counters:
        key = _mix((key + (counter + 1) * _STEP) & _MASK)
    return key


def derive_all(keys: int | Keys, counters: int | NDArray[np.integer[Any]]) -> Keys:
    """`derive` with an array of keys, of counters, or of both."""
    step, first, second, by_30, by_27, by_31 = _AS_ARRAYS
    if isinstance(counters, int):
        steps = np.array([(counters + 1) * _STEP & _MASK], np.uint64)
    else:
        steps = np.atleast_1d(counters).astype(np.uint64) * step + step
    mixed: Keys = np.asarray(keys, np.uint64) + steps
    mixed ^= mixed >> by_30
    mixed *= first
    mixed ^= mixed >> by_27
    mixed *= second
    mixed ^= mixed >> by_31
    return mixed


def unit_floats(keys: Keys) -> NDArray[np.float64]:
    """A number in [0, 1) for each key."""
    return (keys >> np.uint64(11)).astype(np.float64) * _UNIT


def random_order(count: int, key: int) -> NDArray[np.int64]:
    """The numbers below `count`, in the order that `key` chooses."""
    return np.argsort(derive_all(key, np.arange(count))).astype(np.int64, copy=False)


class Rng:
    """The random numbers of one op for one sample, which an op's `draw` is given.

    They depend only on the seed, the epoch, the sample's position and the op's draw id, which is
    its number among the ops of the pipeline that draw.
    """

    __slots__ = ("_state",)

    def __init__(self, key: int, draw_id: int = 0) -> None:
        self._state = derive(key, draw_id)

    def bits(self) -> int:
        """64 random bits, which can also serve as the key of another `Rng`."""
        self._state += _STEP
        return _mix(self._state & _MASK)

    def random(self) -> float:
        """A number in [0, 1)."""
        return (self.bits() >> 11) * _UNIT

    def uniform(self, low: float, high: float) -> float:
        """A number drawn uniformly from [low, high).

        Args:
            low, high: The ends of the range.
        """
        return low + (high - low) * self.random()

    def integers(self, count: int) -> int:
        """A whole number drawn uniformly from [0, count).

        Args:
            count: How many numbers there are to choose from.
        """
        return int(self.random() * count)

    def generator(self) -> np.random.Generator:
        """A NumPy generator, for draws of whole arrays."""
        return np.random.Generator(np.random.PCG64(self.bits()))


class BulkRng:
    """The draws of one op for many samples at once: the numbers that each one's `Rng` gives."""

    def __init__(self, keys: Keys, draw_id: int = 0) -> None:
        self._streams = derive_all(keys, draw_id)
        self._count = -1

    def random(self) -> NDArray[np.float64]:
        self._count += 1
        return unit_floats(derive_all(self._streams, self._count))

    def uniform(self, low: float, high: float) -> NDArray[np.float64]:
        return low + (high - low) * self.random()

    def integers(self, count: int) -> NDArray[np.int64]:
        return (self.random() * count).astype(np.int64)


def shuffled(count: int, rng: Rng) -> list[int]:
    """The numbers below `count`, in an order drawn uniformly."""
    left = list(range(count))
    return [left.pop(rng.integers(length)) for length in range(count, 1, -1)] + left
