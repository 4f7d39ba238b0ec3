"""Map: runs ops on each row."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import islice
from typing import Any, NamedTuple

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec, no_such_column
from dataflow.errors import OpError
from dataflow.ops.base import BulkFunction, Op, OpInput, RowFunction, input_after, with_inputs
from dataflow.plan.node import UnaryNode
from dataflow.plan.reader import Reader, Request, UnaryReader

# Small samples go through each op together, as many as stay in the processor's cache.
_SPAN_BYTES = 1 << 20


@dataclass(frozen=True)
class Map(UnaryNode):
    """Runs `ops` on `columns`: by default, on the image and every other column with a role."""

    method = "map"
    rowwise = True
    ops: tuple[Op, ...]
    columns: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "ops", tuple(self.ops))
        if self.columns is not None:
            object.__setattr__(self, "columns", checks.names("map's columns", self.columns))

    @property
    def draws(self) -> int:
        return self.child.draws + sum(op._draw_count for op in self.ops)

    @cached_property
    def op_input(self) -> OpInput:
        """Where the first op stands."""
        row = self.child.spec
        if self.columns is not None:
            return OpInput(row.having(self.columns), self.columns, True, self.child.draws)
        row = row.with_image()
        columns = tuple(name for name, spec in row.items() if spec.role)
        if {row[name].kind for name in row.named("image")} == {"views"}:
            columns = tuple(row.named("image"))  # The targets lie on none of the views.
        return OpInput(row, columns, False, self.child.draws)

    def infer(self) -> RowSpec:
        return reduce(lambda op_input, op: input_after(op, op_input), self.ops, self.op_input).spec

    def open(self) -> Reader:
        return _MapReader(self.child.open(), self.ops, self.op_input)

    def describe(self) -> str:
        columns = "" if self.columns is None else " " + ", ".join(self.columns)
        return f"Map{columns}: {', '.join(op.describe() for op in self.ops)}"


class _Bound(NamedTuple):
    name: str
    step: RowFunction
    span_step: BulkFunction | None


class _MapReader(UnaryReader):
    def __init__(self, child: Reader, ops: tuple[Op, ...], op_input: OpInput) -> None:
        super().__init__(child)
        self.ops = ops
        self.op_input = op_input

    def __getstate__(self) -> dict[str, Any]:
        return {"child": self.child, "ops": self.ops, "op_input": self.op_input}

    @cached_property
    def _steps(self) -> list[_Bound]:
        steps = [
            _Bound(op.name, op._bind(op_input), op._bind_bulk(op_input))
            for op, op_input in with_inputs(self.ops, self.op_input)
        ]
        if self.op_input.spec.open:
            steps.insert(0, _Bound("Map", self._check_columns, None))
        return steps

    @cached_property
    def _span_length(self) -> int:
        specs = [self.op_input.spec[name] for name in self.op_input.columns]
        shapes = [spec.fixed_shape for spec in specs]
        if None in shapes or not any(bound.span_step for bound in self._steps):
            return 1
        return max(1, _SPAN_BYTES // max(1, sum(math.prod(shape or ()) for shape in shapes)))

    @cached_property
    def _images_only(self) -> bool:
        row = self.op_input.spec
        return not row.batched and all(
            row[n].role in (None, "image") for n in self.op_input.columns
        )

    def _check_columns(self, row: Row) -> None:
        for name in self.op_input.columns:
            if name not in row.values:
                reason, remedy = no_such_column(name, row.values)
                raise OpError(reason, f"{remedy} as the map's columns")

    def read(self, request: Request) -> Iterator[Row]:
        # Ops use other columns only along with a mask or boxes, or after the batch.
        alone = request.columns is not None and self._images_only
        columns = frozenset({*(request.columns or ()), *self.op_input.columns}) if alone else None
        samples = self.child.read(replace(request, sinks=None, columns=columns))
        length = 1 if request.faults.one_at_a_time else self._span_length
        done = 0
        while span := list(islice(samples, length)):
            self._run(span, request.sinks[done : done + len(span)] if request.sinks else ())
            done += len(span)
            yield from span

    def _run(self, span: list[Row], sinks: Sequence[dict[str, Array]]) -> None:
        for bound in self._steps:
            if bound is self._steps[-1]:
                for row, sink in zip(span, sinks, strict=False):
                    row.sinks = dict(sink)
            sound = [row for row in span if row.error is None]
            if not (len(sound) > 1 and _run_together(bound, sound)):
                for row in sound:
                    row.run(bound.name, bound.step)


def _run_together(bound: _Bound, span: list[Row]) -> bool:
    if bound.span_step is None:
        return False
    context = span[0].context
    began = context.begin(span[0], bound.name)
    try:
        bound.span_step(span)
    except Exception:
        return False  # Running them one by one will name the sample at fault.
    finally:
        context.end(bound.name, began)
    return True
