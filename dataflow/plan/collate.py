"""Gathers samples into a batch as they arrive, so that no more than one waits in memory."""

from __future__ import annotations

import numbers
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from dataflow.errors import OpError, sample_name
from dataflow.sample import Allocate, Array, Sample
from dataflow.spec import RowSpec, Spec


def batched_spec(spec: Spec) -> Spec:
    """A column's spec after batching. The batch's length is unknown, as the last may be short."""
    if spec.kind == "array":
        shape = None if spec.shape is None else (None, *spec.shape)
        layout = "N" + spec.layout if spec.layout and "N" not in spec.layout else None
        return replace(spec, shape=shape, layout=layout)
    if spec.kind == "views":
        return replace(spec, item=spec.item and batched_spec(spec.item))
    if spec.kind == "unknown":
        return spec
    return replace(spec.forgotten(), kind="list", item=spec)


class _Column(Protocol):
    def add(self, value: Any, sample: Sample) -> None: ...

    def result(self) -> Any: ...


class Collator:
    """One batch in the making. A column's type follows from its spec, or else its first value."""

    def __init__(self, row: RowSpec, size: int, allocate: Allocate) -> None:
        self._row = row
        self._size = size
        self._allocate = allocate
        self._first: Sample | None = None
        self._columns: dict[str, _Column] = {}
        # Images of a known shape get their memory now, so that the last op can write into it.
        self._prepared = {
            name: _Stack(name, allocate((size, *shape), spec.dtype))
            for name, spec in row.items()
            if (shape := spec.fixed_shape) and spec.dtype is not None
        }

    def sinks(self) -> list[dict[str, Array]]:
        """Each sample's place in the columns that have their memory."""
        stacks = self._prepared.items()
        return [{name: stack.rows[n] for name, stack in stacks} for n in range(self._size)]

    def add(self, sample: Sample) -> None:
        values = sample.values
        if self._first is None:
            self._first = sample
            self._columns = {
                name: self._prepared.get(name) or self._column(name, self._row.get(name), value)
                for name, value in values.items()
            }
        elif values.keys() != self._columns.keys():
            raise OpError(
                f"it has the columns {list(values)}, but {_name(self._first)} in the same batch "
                f"has {list(self._columns)}",
                "give every row the same columns",
            )
        for name, column in self._columns.items():
            column.add(values[name], sample)

    def result(self) -> dict[str, Any]:
        return {name: column.result() for name, column in self._columns.items()}

    def _column(self, name: str, spec: Spec | None, value: Any) -> _Column:
        kind = "unknown" if spec is None else spec.kind
        if spec is not None and kind == "views":
            return _Views([self._column(name, spec.item, view) for view in value])
        if kind in ("array", "unknown"):
            if isinstance(value, np.ndarray) and value.ndim:
                return _Stack(name, self._allocate((self._size, *value.shape), value.dtype))
            if _is_number(value):
                return _Numbers(name, None if spec is None else spec.dtype)
        return _List()


def _name(sample: Sample | None) -> str:
    return "the pipeline's spec" if sample is None else sample_name(sample.path, sample.index)


def _is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return isinstance(value, int | float | np.bool_ | numbers.Number)


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} of shape {value.shape}"
    return f"of type {type(value).__name__}"


class _Stack:
    def __init__(self, name: str, array: Array) -> None:
        self._name = name
        self._array = array
        self._count = 0
        self._first: Sample | None = None
        self.rows = list(array)

    def add(self, value: Any, sample: Sample) -> None:
        row = self.rows[self._count]
        if value is not row:
            if not isinstance(value, np.ndarray) or (value.shape, value.dtype) != (
                row.shape,
                row.dtype,
            ):
                raise OpError(
                    f"its {self._name!r} is {_describe(value)}, but that of {_name(self._first)} "
                    f"is {_describe(row)}",
                    "resize or crop to one size before .batch, pad with .batch(n, pad=0), "
                    "or keep lists with .batch(n, lists=[...])",
                )
            row[...] = value
        self._first = self._first or sample
        self._count += 1

    def result(self) -> Array:
        return self._array[: self._count]


class _Numbers:
    def __init__(self, name: str, dtype: np.dtype[Any] | None) -> None:
        self._name = name
        self._dtype = dtype
        self._values: list[Any] = []

    def add(self, value: Any, sample: Sample) -> None:
        if not _is_number(value):
            raise OpError(
                f"its {self._name!r} is {_describe(value)}, but a number in the samples before it",
                "give the column one type in every row",
            )
        self._values.append(value)

    def result(self) -> Array:
        return np.array(self._values, self._dtype)


class _List:
    def __init__(self) -> None:
        self._values: list[Any] = []

    def add(self, value: Any, sample: Sample) -> None:
        self._values.append(value)

    def result(self) -> list[Any]:
        return self._values


class _Views:
    def __init__(self, columns: list[_Column]) -> None:
        self._columns = columns

    def add(self, value: Any, sample: Sample) -> None:
        for column, view in zip(self._columns, value, strict=True):
            column.add(view, sample)

    def result(self) -> list[Any]:
        return [column.result() for column in self._columns]
