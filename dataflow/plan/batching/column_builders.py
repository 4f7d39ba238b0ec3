"""The ways in which one column's values become a batch's."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from dataflow.core import layouts
from dataflow.core.arrays import Allocate, Array
from dataflow.core.rows import Row
from dataflow.core.spec import Spec
from dataflow.errors import OpError, sample_name
from dataflow.kernels.resample.copy import copy_past_cache
from dataflow.ops.engine.targets import holds
from dataflow.ops.engine.tracking import suspicions

_NUMBERS = (np.number, int, float, np.bool_, numbers.Number)


class Column(Protocol):
    def add(self, value: Any, row: Row) -> None: ...

    def result(self) -> Any: ...


def is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return isinstance(value, _NUMBERS)


def is_picture(spec: Spec) -> bool:
    return bool(spec.layout) or spec.is_image or spec.is_plane


def rounded(shape: Sequence[Any], spec: Spec, multiple: int) -> tuple[Any, ...]:
    """`shape` with its height and width rounded up to a multiple, where they are known."""
    if multiple == 1:
        return tuple(shape)
    layout = "NHW" if spec.role == "instances" else spec.layout
    sides = layouts.size_of(tuple(range(len(shape))), layout or layouts.likely_layout(tuple(shape)))
    return tuple(
        length + -length % multiple if length and axis in sides else length
        for axis, length in enumerate(shape)
    )


def _mismatch(name: str, value: Any, first: Row | None, expected: str, remedy: str) -> OpError:
    other = "the pipeline's spec" if first is None else sample_name(first.path, first.index)
    return OpError(f"its {name!r} is {_describe(value)}, but that of {other} is {expected}", remedy)


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} of shape {value.shape}"
    return f"of type {type(value).__name__}"


class Stack:
    """Arrays of one shape, each copied to its row of `array` unless it was computed there."""

    def __init__(self, name: str, array: Array) -> None:
        self._name = name
        self._array = array
        self._count = 0
        self._first: Row | None = None
        self.places = list(array)

    def skip(self, count: int) -> None:
        """Leave the first rows to others."""
        self._array, self.places = self._array[count:], self.places[count:]

    def add(self, value: Any, sample: Row) -> None:
        row = self.places[self._count]
        if value is not row:
            if not isinstance(value, np.ndarray) or (value.shape, value.dtype) != (
                row.shape,
                row.dtype,
            ):
                remedy = (
                    "resize or crop to one size before .batch, pad with .batch(n, pad=0), "
                    f"or keep a list with .batch(n, lists=[{self._name!r}])"
                )
                raise _mismatch(self._name, value, self._first, _describe(row), remedy)
            (sample.context.defer_copy or copy_past_cache)(value, row)
        self._first = self._first or sample
        self._count += 1

    def result(self) -> Array:
        return self._array[: self._count]


class Listed:
    def __init__(self) -> None:
        self.values: list[Any] = []

    def add(self, value: Any, row: Row) -> None:
        self.values.append(value)

    def result(self) -> Any:
        return self.values


class Numbers(Listed):
    def __init__(self, name: str, dtype: np.dtype[Any] | None) -> None:
        super().__init__()
        self._name = name
        self._dtype = dtype
        self._first: Row | None = None

    def add(self, value: Any, row: Row) -> None:
        if not is_number(value):
            remedy = "give the column one type in every row"
            raise _mismatch(self._name, value, self._first, "a number", remedy)
        self._first = self._first or row
        self.values.append(value)

    def result(self) -> Array:
        return np.array(self.values, self._dtype)


class Padded(Listed):
    """Arrays of one rank, filled up at the end of each axis to the batch's largest."""

    def __init__(
        self, name: str, fill: float, spec: Spec, allocate: Allocate, multiple: int
    ) -> None:
        super().__init__()
        self._multiple = multiple
        self._name = name
        self._fill = fill
        self._spec = spec
        self._allocate = allocate
        self._first: Row | None = None

    def add(self, value: Any, row: Row) -> None:
        if not isinstance(value, np.ndarray):
            raise OpError(f"its {self._name!r} is {_describe(value)}", "pad only arrays")
        first = self.values[0] if self.values else value
        if (value.ndim, value.dtype) != (first.ndim, first.dtype):
            remedy = "give the column one dtype and rank in every row"
            raise _mismatch(self._name, value, self._first, _describe(first), remedy)
        if not holds(value.dtype, self._fill):
            raise OpError(f"{value.dtype} cannot hold the padding {self._fill:g} of {self._name!r}")
        self._first = self._first or row
        self.values.append(value)

    def result(self) -> Array:
        largest = np.max([value.shape for value in self.values], axis=0).tolist()
        largest = rounded(largest, self._spec, self._multiple)
        batch = self._allocate((len(self.values), *largest), self.values[0].dtype)
        pads = batch.size > sum(value.size for value in self.values)
        if pads and self._spec.role == "mask" and self._fill == suspicions.BINARY_OBJECT:
            suspicions.look_at_masks(self._name, self.values)
        for row, value in zip(batch, self.values, strict=True):
            inside = tuple(map(slice, value.shape))
            row[inside] = value
            for axis, length in enumerate(value.shape):
                row[(*inside[:axis], slice(length, None))] = self._fill
        return batch

    def sizes(self) -> Array:
        """Each array's height and width, or its whole shape if it is no picture."""
        shapes = [value.shape for value in self.values]
        if is_picture(self._spec):
            shapes = [layouts.size_of(shape, self._spec.layout) for shape in shapes]
        return np.array(shapes, np.int64)


class Views:
    """Lists of equally many arrays, batched entry by entry."""

    def __init__(self, columns: list[Column]) -> None:
        self.columns = columns
        self.places: list[Array] = []

    @classmethod
    def over(cls, name: str, block: Array) -> Views:
        """Batches in `block`, whose axes are the views, the samples and then a view's own."""
        views = cls([Stack(name, view) for view in block])
        views.places = list(block.swapaxes(0, 1))
        return views

    def skip(self, count: int) -> None:
        self.places = self.places[count:]
        for column in self.columns:
            assert isinstance(column, Stack)
            column.skip(count)

    def add(self, value: Any, row: Row) -> None:
        if not isinstance(value, list | tuple) or len(value) != len(self.columns):
            raise OpError(
                f"its image is no list of {len(self.columns)} views, as the batch's first is",
                "give every row equally many, or keep them apart with .batch(n, lists=['image'])",
            )
        for column, view in zip(self.columns, value, strict=True):
            column.add(view, row)

    def result(self) -> list[Any]:
        return [column.result() for column in self.columns]
