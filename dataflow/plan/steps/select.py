"""Select: some of the columns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec
from dataflow.ops.arguments import checked
from dataflow.plan.node import RowwiseNode
from dataflow.plan.reader import Reader, Request, RowwiseReader


def _names_or_none(what: str, value: object) -> tuple[str, ...]:
    return () if value == () else checks.names(what, value)


@dataclass(frozen=True)
class Select(RowwiseNode):
    """The node of `Dataset.select`, which keeps some columns.

    Args:
        child: The node whose rows it takes.
        columns: As in `Dataset.select`.
        workers: As in `Node`.
    """

    method = "select"
    passes_values = True
    columns: tuple[str, ...] = checked(_names_or_none)

    def infer(self) -> RowSpec:
        row = self.child.spec.having(self.columns)
        return replace(row, columns={name: row[name] for name in self.columns}, open=False)

    def name_after(self, name: str) -> str | None:
        return name if name in self.columns else None

    def open(self) -> Reader:
        return _SelectReader(self.child.open(), self.columns)

    def describe(self) -> str:
        return "Select: " + ", ".join(self.columns)


class _SelectReader(RowwiseReader):
    def __init__(self, child: Reader, columns: tuple[str, ...]) -> None:
        super().__init__(child)
        self.columns = columns

    def _wanted(self, request: Request) -> list[str]:
        return [n for n in self.columns if request.columns is None or n in request.columns]

    def column(self, request: Request, name: str) -> Array | None:
        return self.child.column(request, name)

    def child_request(self, request: Request) -> Request:
        # A column that is left out must not be written where a zip's other input has its own.
        wanted, sinks = self._wanted(request), request.sinks
        sinks = sinks and [{name: row[name] for name in wanted if name in row} for row in sinks]
        return replace(request, columns=frozenset(wanted), sinks=sinks)

    def transform(self, rows: Iterator[Row], request: Request) -> Iterator[Row]:
        keep = partial(_keep, self._wanted(request))
        for row in rows:
            if row.error is None:
                row.run("Select", keep)
            yield row


def _keep(names: list[str], row: Row) -> None:
    row.values = {name: row.value(name) for name in names}
