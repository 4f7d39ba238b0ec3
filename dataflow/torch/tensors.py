"""Turns a batch of NumPy values into the dict or tuple of tensors that a training loop gets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.spec import RowSpec, no_such_column
from dataflow.errors import PlanError
from dataflow.runtime.task import VALID

Values = dict[str, Any]


def map_nested(value: Any, kind: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to everything of type `kind` in nested lists, tuples and dicts."""
    if isinstance(value, kind):
        return change(value)
    if type(value) is dict:
        return {name: map_nested(item, kind, change) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_nested(item, kind, change) for item in value)
    return value


def as_tensor(value: Array | np.generic) -> Any:
    """A tensor that shares the array's memory, or a copy where torch cannot share it.

    Text, dates and objects stay as they are.
    """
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
    return map_nested(value, np.ndarray | np.generic, convert)


class Selection:
    """The `columns` argument: None gives the dict, a sequence a tuple, and one name its value."""

    def __init__(self, columns: str | Sequence[str] | None, spec: RowSpec) -> None:
        self._names = None if columns is None else checks.names("columns", columns)
        self._single = isinstance(columns, str)
        self._batched = spec.batched
        spec.having(name for name in self._names or () if name != VALID)

    def pick(self, values: Values) -> Values:
        """The wanted columns in their order, as a plain dict."""
        if self._names is None:
            return dict(values)
        if VALID in self._names and VALID not in values:  # Only a padded epoch has the column.
            shape = (len(next(iter(values.values()))),) if self._batched else ()
            values = {**values, VALID: np.ones(shape, bool)}
        for name in self._names:
            if name not in values:
                raise PlanError(*no_such_column(name, values))
        return {name: values[name] for name in self._names}

    def item(self, row: dict[str, Any]) -> Any:
        """One sample as a torch dataset gives it: its chosen columns, as tensors."""
        return self.shape(as_tensors(self.pick(row)))

    def shape(self, picked: Values) -> Any:
        """What the user gets: the dict, a tuple or one value."""
        if self._names is None:
            return picked
        return picked[self._names[0]] if self._single else tuple(picked.values())
