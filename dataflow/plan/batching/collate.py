"""Gathers samples into a batch as they arrive, so that few wait in memory."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dataflow.core.arrays import Allocate, Array
from dataflow.core.rows import ANY_SHAPE, Row
from dataflow.core.spec import RowSpec, Spec
from dataflow.errors import OpError, PlanError, sample_name
from dataflow.ops.engine.targets import rank_of, refuse_padded_shares
from dataflow.ops.function import UserFunction
from dataflow.plan.batching import column_builders
from dataflow.plan.batching.column_builders import Column

_NOT_TORCHS = (
    "batch's collate gets dicts of NumPy values, and returns one. Give a function that was written "
    "for torch's DataLoader to dataflow.torch.Loader, as collate_fn"
)


@dataclass(frozen=True, eq=False, repr=False)
class Collation:
    """How each column is batched. It never depends on whether shapes happen to agree."""

    row: RowSpec  # Of the samples.
    fills: Mapping[str, float] = field(default_factory=dict)  # The padded columns.
    lists: frozenset[str] = frozenset()
    multiple: int = 1  # Of the padded heights and widths.

    def is_listed(self, name: str, rank: int | None) -> bool:
        """Whether a column is a list: by request, or because it has an entry for each object."""
        if name in self.lists or name in self.fills:
            return name in self.lists
        role = self.row[name].role if name in self.row else None
        if role == "keypoints":
            return rank == 3
        return role in ("boxes", "instances") or bool(rank and self.row.owner(name))

    def has_sides(self, name: str) -> bool:
        """Whether a column has a height and a width."""
        spec = self.row.with_image()[name]
        return column_builders.is_picture(spec) or spec.role == "instances"

    def multiple_of(self, name: str) -> int:
        """An image at a smaller scale is padded so that it keeps that scale."""
        if self.multiple == 1 or not self.has_sides(name):
            return 1
        row = self.row.with_image()
        return math.lcm(self.multiple, *(spec.scale for spec in row.values())) // row[name].scale

    def spec(self) -> RowSpec:
        refuse_padded_shares(self.row, self.fills)
        specs = {}
        for name, spec in self.row.items():
            listed = self.is_listed(name, None if spec.shape is None else len(spec.shape))
            specs[name] = _listed(spec) if listed else _stacked(spec)
        for name in self.fills:
            if specs[name].kind not in ("array", "unknown"):
                raise PlanError(
                    f"batch cannot pad {name!r}, which is {self.row[name]}", "decode it first"
                )
            if f"{name}_size" in specs:
                raise PlanError(
                    f"padding {name!r} adds '{name}_size', which exists", "rename that column"
                )
            specs[name] = replace(specs[name], padded=True)
            if (lengths := self.row[name].shape) is not None:
                lengths = column_builders.rounded(lengths, self.row[name], self.multiple_of(name))
                specs[name] = replace(specs[name], shape=(None, *lengths))
            shape = (None, 2 if column_builders.is_picture(self.row[name]) else None)
            specs[f"{name}_size"] = Spec.array(np.int64, shape, owner="")
        return RowSpec(specs, batched=True, open=self.row.open)


def _stacked(spec: Spec) -> Spec:
    """The batch's length is left unknown, since the last may be short."""
    if spec.kind in ("array", "unknown"):
        shape = None if spec.shape is None else (None, *spec.shape)
        layout = "N" + spec.layout if spec.layout and "N" not in spec.layout else None
        return replace(spec, shape=shape, layout=layout)
    if spec.kind == "views":
        return replace(spec, item=spec.item and _stacked(spec.item))
    return _listed(spec)


def _listed(spec: Spec) -> Spec:
    return replace(spec.forgotten(), kind="list", item=spec)


def _are_views(name: str, spec: Spec, value: Any) -> bool:
    """Whether a user's code gave several images for one, which torch too batches view by view."""
    is_image = (spec.role or name) == "image" and spec.kind in ("array", "unknown")
    several = isinstance(value, list | tuple) and len(value) > 0
    return is_image and several and all(isinstance(view, np.ndarray) for view in value)


class Collator:
    """One batch in the making. Where a column's spec is unknown, its first value decides."""

    def __init__(
        self, collation: Collation, size: int, allocate: Allocate, known: Mapping[str, Spec]
    ) -> None:
        self._collation = collation
        self._size = size
        self._allocate = allocate
        self._part: range | None = None
        self._first: Row | None = None
        self._columns: dict[str, Column] = {}
        self._prepared = {
            name: column
            for name, spec in {**collation.row, **known}.items()
            if (column := self._prepare(name, spec))
        }

    def _prepare(
        self, name: str, spec: Spec
    ) -> column_builders.Stack | column_builders.Views | None:
        """Arrays of a known shape get their memory now, so that the last op can write into it."""
        one = spec.item if spec.kind == "views" and spec.item else spec
        if not one.fixed_shape or one.dtype is None:
            return None
        if self._collation.is_listed(name, len(one.fixed_shape)) or name in self._collation.fills:
            return None
        shape = (self._size, *one.fixed_shape)
        if one is spec:
            return column_builders.Stack(name, self._memory(name, shape, one.dtype))
        count = spec.shape[0] if spec.shape else None
        return (
            column_builders.Views.over(name, self._memory(name, (count, *shape), one.dtype))
            if count
            else None
        )

    def _memory(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        try:
            return self._allocate(shape, dtype)
        except (MemoryError, ValueError):  # The second is NumPy's, for a size past 64 bits.
            raise PlanError(
                f"the batches do not fit in memory: their {name!r} is {dtype} of shape {shape}",
                "use smaller images or batches",
            ) from None

    def keep_to(self, part: range) -> None:
        """Gather only these of the samples. Views then come as a tuple, to tell them from lists."""
        self._part = part
        for column in self._prepared.values():
            column.skip(part.start)

    def sinks(self) -> list[dict[str, Array]]:
        """Each sample's place in the columns that have their memory, or that stay lists."""
        prepared, listed = self._prepared.items(), dict.fromkeys(self._collation.lists, ANY_SHAPE)
        return [
            listed | {name: column.places[n] for name, column in prepared}
            for n in range(len(self._part or range(self._size)))
        ]

    def add(self, row: Row) -> None:
        values = row.values
        if self._first is None:
            self._first = row
            for name, value in values.items():
                spec = self._collation.row.get(name) or Spec()
                self._columns[name] = self._prepared.get(name) or self._column(name, spec, value)
        elif values.keys() != self._columns.keys():
            raise OpError(
                f"it has the columns {list(values)}, but "
                f"{sample_name(self._first.path, self._first.index)} in the same batch has "
                f"{list(self._columns)}",
                "give every row the same columns",
            )
        for name, column in self._columns.items():
            column.add(values[name], row)

    def finish(self, batch: Row) -> None:
        batch.values = {
            name: _views_as_tuples(column) if self._part else column.result()
            for name, column in self._columns.items()
        }
        for name, column in self._columns.items():
            if isinstance(column, column_builders.Padded):
                batch.values[f"{name}_size"] = column.sizes()

    def _column(self, name: str, spec: Spec, value: Any) -> Column:
        if self._collation.is_listed(name, rank_of(value)):
            return column_builders.Listed()
        if name in self._collation.fills:
            fill, multiple = self._collation.fills[name], self._collation.multiple_of(name)
            return column_builders.Padded(name, fill, spec, self._allocate, multiple)
        if spec.kind == "views" or _are_views(name, spec, value):
            return column_builders.Views(
                [self._column(name, spec.item or Spec(), view) for view in value]
            )
        if spec.kind in ("array", "unknown"):
            if column_builders.is_number(value):
                return column_builders.Numbers(name, spec.dtype)
            if isinstance(value, np.ndarray):
                memory = self._allocate((self._size, *value.shape), value.dtype)
                return column_builders.Stack(name, memory[self._part.start if self._part else 0 :])
        return column_builders.Listed()


def _views_as_tuples(column: Column) -> Any:
    if isinstance(column, column_builders.Views):
        return tuple(map(_views_as_tuples, column.columns))
    return column.result()


class UserCollator:
    """A batch that the user's function makes of the list of its rows."""

    def __init__(self, function: UserFunction, draw_id: int) -> None:
        self._function = function
        self._draw_id = draw_id
        self._rows: list[dict[str, Any]] = []

    def sinks(self) -> None:
        return None

    def add(self, row: Row) -> None:
        self._rows.append(row.values)

    def finish(self, batch: Row) -> None:
        try:
            batch.values = self._function.call_for_row(batch, self._draw_id, self._rows)
        except Exception as cause:
            batch.fail("Batch", cause)
            if batch.error is not None and not hasattr(self._function.fn, "collate_fn"):
                batch.error.remedy = f"{batch.error.remedy or 'mend the function'}. {_NOT_TORCHS}"
