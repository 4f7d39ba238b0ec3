"""A row of NumPy values as the dict or tuple of tensors that a training loop gets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.spec import RowSpec, no_such_column
from dataflow.dataset import Dataset
from dataflow.errors import ArgumentTypeError, PlanError
from dataflow.runtime.task import VALID

Values = dict[str, Any]


def require_dataset(what: str, dataset: object) -> None:
    if not isinstance(dataset, Dataset):
        raise ArgumentTypeError(
            f"{what} takes a dataflow dataset, not {type(dataset).__name__}",
            "use dataflow.ImageFolder, or wrap a torch dataset in dataflow.FromSequence",
        )


def each(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """`value`, with everything of type `kind` in its lists, tuples and dicts changed."""
    if isinstance(value, kind):
        return change(value)
    if type(value) is dict:
        return {name: each(item, kind, change) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(each(item, kind, change) for item in value)
    return value


def as_tensor(value: Array | np.generic) -> Any:
    """A tensor on the array's own memory. Text, dates and objects stay as they are."""
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":
        return as_tensor(array.view(np.int16)).view(torch.bfloat16)
    if array.dtype.kind not in "biufc":
        return value
    shareable = array.flags.writeable and array.flags.aligned and array.dtype.isnative
    if not shareable or any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)


def as_tensors(value: Any, convert: Callable[[Any], Any] = as_tensor) -> Any:
    return each(value, np.ndarray | np.generic, convert)


class Selection:
    """The `columns` argument: None gives the dict, a sequence a tuple, and one name its value."""

    def __init__(self, columns: str | Sequence[str] | None, spec: RowSpec) -> None:
        self._names = None if columns is None else checks.names("columns", columns)
        self._single = isinstance(columns, str)
        self._batched = spec.batched
        spec.having(name for name in self._names or () if name != VALID)

    def pick(self, row: Values) -> Values:
        """The columns that are wanted, in their order."""
        if self._names is None:
            return row
        if VALID in self._names and VALID not in row:  # Only a padded epoch has the column.
            shape = (len(next(iter(row.values()))),) if self._batched else ()
            row = {**row, VALID: np.ones(shape, bool)}
        for name in self._names:
            if name not in row:
                raise PlanError(*no_such_column(name, row))
        return {name: row[name] for name in self._names}

    def shape(self, picked: Values) -> Any:
        if self._names is None:
            return picked
        return picked[self._names[0]] if self._single else tuple(picked.values())
