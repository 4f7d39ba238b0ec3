"""The arithmetic of MixUp and of RandomErasing's noise."""

from __future__ import annotations

import functools

import numpy as np

from dataflow.core.arrays import Array
from dataflow.kernels.color.adjust import kernels
from dataflow.kernels.pixels import FLOAT32


def mix_rolled(batch: Array, keep: float) -> None:
    """Blend each row of a C-contiguous float32 batch with the one before it, in place."""
    mix = kernels().mix
    last = batch[-1].copy()
    # Backwards, so that the row before is still unmixed, and is cached when it is mixed next.
    for row in reversed(range(len(batch))):
        mix(batch[row], batch[row - 1] if row else last, keep, 1 - keep, False)


def mix_reversed(batch: Array, keep: float) -> None:
    """Blend row `i` with row `-1 - i`, in place. A middle row stays as it is."""
    mix = kernels().mix
    for row in range(len(batch) // 2):
        mix(batch[row], batch[-1 - row], keep, 1 - keep, True)


def normal_noise(key: int, shape: tuple[int, ...]) -> Array:
    """Standard normal float32 values that depend only on the 64-bit `key`."""
    out = np.empty(shape, FLOAT32)
    kernels().fill_noise(key, normal_quantiles(), out)
    return out


@functools.cache
def normal_quantiles() -> Array:
    """The middles of 65536 equally likely slices of the standard normal distribution."""
    from statistics import NormalDist

    quantile = NormalDist().inv_cdf
    lower = np.array([quantile((rank + 0.5) / 65536) for rank in range(32768)], FLOAT32)
    return np.concatenate([lower, -lower[::-1]])
