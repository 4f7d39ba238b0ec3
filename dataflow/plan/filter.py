"""Filter: the rows for which a user's function is true."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from dataflow import checks
from dataflow.errors import ArgumentTypeError, OpError
from dataflow.ops.callable import UserFunction
from dataflow.plan.node import UnaryNode
from dataflow.plan.reader import Reader, Request, Skipped, UnaryReader
from dataflow.sample import Sample
from dataflow.spec import RowSpec, no_such_column


@dataclass(frozen=True)
class Filter(UnaryNode):
    """`fn` gets the values of `columns`, or without them the row's dict."""

    method = "filter"
    rowwise = True
    fn: Callable[..., Any]
    columns: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.fn):
            raise ArgumentTypeError(f"filter takes a function, not {self.fn!r}")
        if self.columns is not None:
            object.__setattr__(self, "columns", checks.names("filter's columns", self.columns))

    @property
    def drops(self) -> bool:
        return True

    @property
    def draws(self) -> int:
        return self.child.draws + 1

    def infer(self) -> RowSpec:
        return self.child.spec.having(self.columns or ())

    def open(self) -> Reader:
        function = UserFunction(self.fn)
        return _SieveReader(self.child.open(), function, self.columns, self.child.draws)

    def describe(self) -> str:
        columns = "" if self.columns is None else " " + ", ".join(self.columns)
        return f"Filter{columns}: {UserFunction(self.fn).name}"


class _SieveReader(UnaryReader):
    """Asks the function about each row as it passes, and marks those it rejects as `Skipped`."""

    def __init__(
        self, child: Reader, function: UserFunction, columns: tuple[str, ...] | None, draw_id: int
    ) -> None:
        super().__init__(child)
        self.function = function
        self.columns = columns
        self.draw_id = draw_id

    def _test(self, sample: Sample) -> None:
        values = sample.values
        if missing := [name for name in self.columns or () if name not in values]:
            raise OpError(*no_such_column(missing[0], values))
        given = [dict(values)] if self.columns is None else [values[n] for n in self.columns]
        if not self.function.call(sample, self.draw_id, *given):
            sample.values, sample.error = {}, Skipped()

    def read(self, request: Request) -> Iterator[Sample]:
        name = self.function.name
        for sample in self.child.read(replace(request, columns=None)):
            if sample.error is None:
                sample.run(name, self._test)
            yield sample
