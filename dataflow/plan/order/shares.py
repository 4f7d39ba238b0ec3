"""Whole numbers of rows in given proportions."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

MOST_ROWS = 1 << 31  # The product of two counts must fit 64 bits.


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Counts that add up to `total`. The largest remainders are rounded up."""
    exact = [Fraction(weight) for weight in weights]
    scale = total / sum(exact)
    counts = [int(weight * scale) for weight in exact]
    by_remainder = sorted(range(len(exact)), key=lambda n: counts[n] - exact[n] * scale)
    for number in by_remainder[: total - sum(counts)]:
        counts[number] += 1
    return counts
