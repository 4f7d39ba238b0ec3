"""KFold: the training or the validation rows of one fold of a cross-validation."""

from __future__ import annotations

from dataclasses import dataclass

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.errors import ArgumentError, PlanError
from dataflow.ops.arguments import at_least, checked, optional
from dataflow.plan.selection.partition import PartitionNode

_MOST_FOLDS = 10_000


@dataclass(frozen=True)
class KFold(PartitionNode):
    """The node of `Dataset.kfold`, which keeps one fold's rows, or all the others.

    Args:
        child: The node whose rows it takes.
        k, seed, stratify, group: As in `Dataset.kfold`.
        part: The fold's number from 0, and which of its two datasets: "0.train" or "2.val".
        workers: As in `Node`.
    """

    method = "kfold"
    k: int = checked(at_least(2, at_most=_MOST_FOLDS))
    seed: int = checked(checks.whole_number, default=0)
    stratify: str | None = checked(optional(checks.name), default=None)  # type: ignore[assignment]
    group: str | None = checked(optional(checks.name), default=None)  # type: ignore[assignment]
    part: str = "0.train"

    def __post_init__(self) -> None:
        super().__post_init__()
        fold, _, side = str(self.part).partition(".")
        if not (fold.isdecimal() and int(fold) < self.k and side in ("train", "val")):
            raise ArgumentError(
                f"kfold's part must be like '0.train' or '1.val', not {self.part!r}"
            )

    @property
    def shares(self) -> list[float]:
        return [1 / self.k] * self.k

    def kept(self) -> Array:
        if len(parts := self.row_parts()) < self.k:
            raise PlanError(f"kfold got {len(parts)} rows for {self.k} folds", "use a smaller k")
        fold, _, side = self.part.partition(".")
        kept: Array = (parts == int(fold)) == (side == "val")
        return kept

    def describe(self) -> str:
        return f"KFold({self.k}, {self.describe_options()}): part {self.part}"
