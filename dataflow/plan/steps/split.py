"""Split: one of several parts that share no row."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.rng import SPLIT_STREAM, derive
from dataflow.core.spec import RowSpec
from dataflow.errors import ArgumentError, ArgumentTypeError
from dataflow.plan.node import Node
from dataflow.plan.order.permutation import permute
from dataflow.plan.order.shares import apportion
from dataflow.plan.selection.row_selection import SubsetNode
from dataflow.plan.selection.scan import group_numbers, index_chunks


@dataclass(frozen=True)
class Split(SubsetNode):
    """The node of `Dataset.split`, which keeps the rows of one part.

    Args:
        child: The node whose rows it takes.
        fractions, seed, stratify: As in `Dataset.split`.
        part: Which part this node gives: its index in `fractions`, or its name.
        workers: As in `Node`.
    """

    method = "split"
    fractions: tuple[float, ...] | Mapping[str, float]
    seed: int = 0
    stratify: str | None = None
    part: int | str = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.fractions
        if not isinstance(given, list | tuple | Mapping):
            raise ArgumentTypeError(f"split takes fractions such as [0.9, 0.1], not {given!r}")
        listed = given.values() if isinstance(given, Mapping) else given
        shares = tuple(checks.number("a fraction of split", share, 0, 1) for share in listed)
        if not math.isclose(sum(shares), 1, abs_tol=1e-6):
            raise ArgumentError(f"split's fractions must add up to 1, not {sum(shares):g}")
        fractions = dict(zip(given, shares, strict=True)) if isinstance(given, Mapping) else shares
        object.__setattr__(self, "fractions", fractions)
        object.__setattr__(self, "seed", checks.whole_number("split's seed", self.seed))
        if not isinstance(self.stratify, str | None):
            raise ArgumentTypeError(f"split's stratify must name a column, not {self.stratify!r}")
        if self.part not in self.parts:
            raise ArgumentError(f"split has the parts {list(self.parts)}, and not {self.part!r}")

    @property
    def parts(self) -> dict[int | str, float]:
        fractions = self.fractions
        return dict(fractions.items() if isinstance(fractions, Mapping) else enumerate(fractions))

    @property
    def reads(self) -> tuple[str, ...]:
        return () if self.stratify is None else (self.stratify,)

    def infer(self) -> RowSpec:
        return self.child.spec.having(self.reads)

    def kept(self, tree: Node) -> Array:
        length = len(tree.open())
        counts = apportion(length, list(self.parts.values()))
        number, key = list(self.parts).index(self.part), derive(self.seed, SPLIT_STREAM)
        kept = np.zeros(length, bool)
        if (column := self.stratify) is None:
            start = sum(counts[:number])
            for places in index_chunks(counts[number]):
                kept[permute(start + places, length, key)] = True
            return kept
        strata = self.once(tree, lambda: group_numbers(tree, column))
        rows = np.empty(length, np.min_scalar_type(length))
        for places in index_chunks(length):
            rows[places] = permute(places, length, key)
        rows = rows[np.argsort(strata[rows], kind="stable")]
        # Rows at even steps along the strata give each stratum its share, and exact totals.
        for count in counts[:number]:
            rows = np.delete(rows, _even_steps(count, len(rows)))
        kept[rows[_even_steps(counts[number], len(rows))]] = True
        return kept

    def describe(self) -> str:
        shares = ", ".join(f"{share:g}" for share in self.parts.values())
        stratify = "" if self.stratify is None else f", stratify={self.stratify!r}"
        return f"Split({shares}, seed={self.seed}{stratify}): part {self.part}"


def _even_steps(count: int, length: int) -> Array:
    return np.arange(1, 2 * count, 2) * length // max(1, 2 * count)
