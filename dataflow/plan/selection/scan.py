"""Reads a few columns of every row, and as little else as possible."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from dataflow.core.arrays import Array, Indices
from dataflow.core.rows import Context
from dataflow.errors import PlanError
from dataflow.plan.node import Node
from dataflow.plan.reader import Request, readers
from dataflow.plan.steps.select import Select

_ROWS_AT_ONCE = 1 << 16


def narrow(node: Node, columns: Iterable[str]) -> Node:
    """The same rows with only `columns`, and without the steps that do not bear on those."""
    names = tuple(dict.fromkeys(columns))
    return Select(node.for_columns(names, narrow), names)


def index_chunks(length: int) -> Iterator[Indices]:
    """All indices, a bounded number at a time."""
    for start in range(0, length, _ROWS_AT_ONCE):
        yield np.arange(start, min(length, start + _ROWS_AT_ONCE))


def scan(tree: Node, names: Sequence[str]) -> Iterator[Sequence[Any]]:
    """The values of `names` in each row of a tree."""
    reader = narrow(tree, names).open()
    context = Context()
    try:
        for indices in index_chunks(len(reader)):
            request = Request(indices, indices, context=context)
            columns: list[Any] = [reader.column(request, name) for name in names]
            if all(column is not None for column in columns):
                yield from zip(*columns, strict=True)
                continue
            for row in reader.read(request):
                if row.error is not None:
                    raise row.error from row.error.cause
                yield [row.values[name] for name in names]
    finally:
        for below in readers(reader):
            below.release()


def group_numbers(tree: Node, name: str) -> Array:
    """A number for each row, which is the same where the column `name` is."""
    numbers: dict[Hashable, int] = {}
    found = array("i")
    for (value,) in scan(tree, [name]):
        key = value if isinstance(value, np.integer | int | str) else _hashable(name, value)
        found.append(numbers.setdefault(key, len(numbers)))
    return np.frombuffer(found, np.int32)


def _hashable(name: str, value: Any) -> Hashable:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(_hashable(name, item) for item in value)
    if not isinstance(value, Hashable):
        raise PlanError(
            f"rows cannot be grouped by {name!r}, which holds a {type(value).__name__}",
            "name a column of labels",
        )
    return value if value == value else None  # NaN is one group.
