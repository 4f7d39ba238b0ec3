"""Split: one of several parts that share no row."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.errors import ArgumentError, ArgumentTypeError
from dataflow.ops.arguments import checked, optional
from dataflow.plan.selection.partition import PartitionNode


@dataclass(frozen=True)
class Split(PartitionNode):
    """The node of `Dataset.split`, which keeps the rows of one part.

    Args:
        child: The node whose rows it takes.
        fractions, seed, stratify, group: As in `Dataset.split`.
        part: Which part this node gives: its index in `fractions`, or its name.
        workers: As in `Node`.
    """

    method = "split"
    fractions: tuple[float, ...] | Mapping[str, float]
    seed: int = checked(checks.whole_number, default=0)
    stratify: str | None = checked(optional(checks.name), default=None)  # type: ignore[assignment]
    part: int | str = 0
    group: str | None = checked(optional(checks.name), default=None)  # type: ignore[assignment]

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
        if self.part not in self.parts:
            raise ArgumentError(f"split has the parts {list(self.parts)}, and not {self.part!r}")

    @property
    def parts(self) -> dict[int | str, float]:
        fractions = self.fractions
        return dict(fractions.items() if isinstance(fractions, Mapping) else enumerate(fractions))

    @property
    def shares(self) -> list[float]:
        return list(self.parts.values())

    def kept(self) -> Array:
        kept: Array = self.row_parts() == list(self.parts).index(self.part)
        return kept

    def describe(self) -> str:
        shares = ", ".join(f"{share:g}" for share in self.shares)
        return f"Split({shares}, {self.describe_options()}): part {self.part}"
