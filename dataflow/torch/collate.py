"""A `DataLoader`'s `collate_fn` as the `collate` of a pipeline's last `batch`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dataflow import plan
from dataflow.core import checks
from dataflow.dataset import Dataset
from dataflow.errors import ArgumentError, ArgumentTypeError
from dataflow.ops.function import UserFunction
from dataflow.runtime.task import VALID
from dataflow.torch.tensors import Selection

COLLATED = "batch"  # The one column of a batch, which holds whatever the function returned.


def with_collate_fn(
    dataset: Dataset, columns: str | Sequence[str] | None, collate_fn: Callable[[list[Any]], Any]
) -> Dataset:
    if not callable(collate_fn):
        raise ArgumentTypeError(f"Loader's collate_fn must be a function, not {collate_fn!r}")
    batch = dataset.node
    if not isinstance(batch, plan.Batch) or batch.pad is not None or batch.lists or batch.collate:
        raise ArgumentError(
            "Loader's collate_fn makes each batch, so the dataset must end in a plain .batch",
            "leave out pad, lists, collate and the steps after .batch",
        )
    if columns is not None and VALID in checks.names("columns", columns):
        raise ArgumentError(
            f"{VALID!r} is added after collate_fn has made the batch",
            "give .batch a collate that returns a dict, in place of collate_fn",
        )
    collate = _Collate(collate_fn, Selection(columns, batch.child.spec))
    return Dataset(replace(batch, collate=collate))


@dataclass(frozen=True)
class _Collate:
    collate_fn: Callable[[list[Any]], Any]
    selection: Selection

    @property
    def __name__(self) -> str:
        return UserFunction(self.collate_fn).name

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        items = list(map(self.selection.item, rows))
        return {COLLATED: self.collate_fn(items)}
