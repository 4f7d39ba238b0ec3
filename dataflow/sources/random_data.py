"""RandomData: synthetic rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataflow.core import checks
from dataflow.core.rng import Rng, derive
from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec, Spec
from dataflow.dataset import Dataset
from dataflow.errors import ArgumentError
from dataflow.ops.arguments import at_least, by_column, checked
from dataflow.plan.limits import LONGEST_EPOCH
from dataflow.plan.reader import Reader, Request
from dataflow.plan.source import Source, SourceArgs, SourceReader

Schema = Mapping[str, tuple[str, Sequence[int]]]

_MOST_AXES, _MOST_VALUES = 64, 1 << 38


class RandomData(Dataset):
    """Seeded random rows, for tests and for timing a model without its data.

    A row is the same in every epoch. Integers are uniform over their type's range, and floats
    over [0, 1).

    Args:
        length: The number of rows.
        schema: The columns, as a dict from each name to a dtype and a shape.
        seed: What the values are made from. The loader's seed does not change them.
        workers: The most reads that may run at once, which limits the loader's pool. 0 sets
            no limit.

    Example:
        >>> noise = df.RandomData(100, {"image": ("uint8", (64, 64, 3)), "label": ("uint8", ())})
        >>> noise.batch(8)[0]["image"].shape
        (8, 64, 64, 3)
    """

    def __init__(self, length: int, schema: Schema, seed: int = 0, workers: int = 0) -> None:
        super().__init__(Source(_RandomArgs(length, schema, seed), workers=workers))


def _check_schema(what: str, schema: Any) -> Schema:
    return {name: _column(name, entry) for name, entry in by_column(what, schema).items()}


def _column(name: str, entry: Any) -> tuple[str, tuple[int, ...]]:
    try:
        dtype, shape = np.dtype(entry[0]), tuple(entry[1])
    except (TypeError, IndexError, KeyError):
        raise ArgumentError(
            f"RandomData's column {name!r} is {entry!r}",
            "give a dtype and a shape, as in ('uint8', (32, 32, 3))",
        ) from None
    if dtype.kind not in "biuf":
        raise ArgumentError(f"RandomData's column {name!r} must hold numbers, not {dtype}")
    shape = tuple(checks.whole_number(f"a length of {name!r}", n, 1) for n in shape)
    if len(shape) > _MOST_AXES or math.prod(shape) > _MOST_VALUES:
        raise ArgumentError(
            f"RandomData's column {name!r} must have at most {_MOST_AXES} axes and 2**38 values"
        )
    return dtype.name, shape


@dataclass(frozen=True)
class _RandomArgs(SourceArgs):
    name = "RandomData"
    length: int = checked(at_least(0, LONGEST_EPOCH))
    schema: Schema = checked(_check_schema)
    seed: int = checked(checks.whole_number, default=0)

    def infer(self) -> RowSpec:
        return RowSpec({name: Spec.array(*entry) for name, entry in self.schema.items()})

    def open(self) -> Reader:
        return _RandomReader(self.length, self.schema, self.seed)


@dataclass(eq=False)
class _RandomReader(SourceReader):
    length: int
    schema: Schema
    seed: int

    def __len__(self) -> int:
        return self.length

    def identity(self) -> Any:
        return ["random", self.length, self.seed]

    def row(self, row: Row, request: Request) -> dict[str, Any]:
        generator = Rng(derive(self.seed, row.index)).generator()
        return {
            name: _values(generator, np.dtype(dtype), tuple(shape))[()]
            for name, (dtype, shape) in self.schema.items()
        }


def _values(generator: np.random.Generator, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
    if dtype.kind == "f":
        steps = 1 << min(np.finfo(dtype).nmant + 1, 53)  # All exact, so none rounds up to 1.
        return np.asarray(generator.integers(steps, size=shape) / steps, dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(generator.integers(low, high, shape, dtype, endpoint=True))
