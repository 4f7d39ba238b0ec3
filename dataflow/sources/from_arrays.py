"""FromArrays: columns that are in memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dataflow.core.arrays import Array, read_only, to_numpy
from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec, Spec
from dataflow.dataset import Dataset
from dataflow.errors import ArgumentError, ArgumentTypeError
from dataflow.plan.reader import Reader, Request
from dataflow.plan.source import Source, SourceArgs, SourceReader
from dataflow.sources.common.packed_strings import digest


class FromArrays(Dataset):
    """Columns that are in memory: row `i` holds entry `i` of each array.

    The workers share one copy of the arrays.

    Args:
        workers: The most reads that may run at once, which limits the loader's pool. 0 sets
            no limit.
        **columns: Arrays or tensors of numbers or text, all of one length, by column name.
            `image` is (N, H, W, C), or (N, H, W) for grey.

    Example:
        >>> small = df.FromArrays(image=np.zeros((10, 32, 32, 3), np.uint8), label=np.arange(10))
        >>> small.batch(4)[1]["label"].tolist()
        [4, 5, 6, 7]
    """

    def __init__(self, *, workers: int = 0, **columns: ArrayLike) -> None:
        arrays = {name: _checked(name, values) for name, values in columns.items()}
        lengths = {name: len(array) for name, array in arrays.items()}
        if len(set(lengths.values())) != 1:
            raise ArgumentError(f"FromArrays needs columns of one length, but got {lengths}")
        super().__init__(Source(_ArraysArgs(arrays), workers=workers))


def _checked(name: str, values: Any) -> Array:
    try:
        array = np.asarray(to_numpy(values) if hasattr(values, "detach") else values)
    except ValueError:
        array = np.empty(0, object)
    if not array.ndim or array.dtype.kind not in "biufU":
        raise ArgumentTypeError(
            f"FromArrays' {name!r} is not an array of numbers or text",
            "use FromSequence for encoded images, other objects and rows of unequal shape",
        )
    return np.ascontiguousarray(array)


@dataclass(frozen=True, eq=False)
class _ArraysArgs(SourceArgs):
    name = "FromArrays"
    columns: Mapping[str, Array]

    def __eq__(self, other: object) -> bool:
        return self is other

    def describe(self) -> str:
        return f"FromArrays({', '.join(self.columns)})"

    def infer(self) -> RowSpec:
        return RowSpec({name: _spec(name, array) for name, array in self.columns.items()})

    def open(self) -> Reader:
        return _ArraysReader(self.columns)


def _spec(name: str, array: Array) -> Spec:
    if array.dtype.kind == "U":
        return Spec(kind="text" if array.ndim == 1 else "object")
    return Spec.array(array.dtype, array.shape[1:], role="image" if name == "image" else None)


class _ArraysReader(SourceReader):
    def __init__(self, columns: Mapping[str, Array]) -> None:
        self.columns = columns

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def identity(self) -> Any:
        labels = self.columns.get("label")
        return ["arrays", len(self), None if labels is None else digest(labels)]

    def column(self, request: Request, name: str) -> Array | None:
        values = self.columns[name]
        return values[request.indices] if values.ndim == 1 else None

    def read(self, request: Request) -> Iterator[Row]:
        columns = [(name, read_only(array)) for name, array in self.columns.items()]
        text = [name for name, array in columns if array.dtype.kind == "U"]
        for row in request.blank_rows():
            row.values = {name: array[row.index] for name, array in columns}
            for name in text:
                row.values[name] = row.values[name].tolist()
            yield row
