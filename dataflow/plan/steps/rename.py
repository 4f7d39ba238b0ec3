"""Rename: other names for columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec, no_such_column
from dataflow.errors import ArgumentTypeError, OpError, PlanError
from dataflow.plan.node import UnaryNode
from dataflow.plan.reader import Reader, Request, UnaryReader

T = TypeVar("T")


@dataclass(frozen=True)
class Rename(UnaryNode):
    """`names` maps old names to new ones. A column keeps its place and its role."""

    method = "rename"
    rowwise = True
    names: Mapping[str, str]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.names, Mapping):
            raise ArgumentTypeError(f"rename takes a dict of old to new names, not {self.names!r}")
        checks.names("rename's old names", list(self.names))
        checks.names("rename's new names", list(self.names.values()))

    def infer(self) -> RowSpec:
        row = self.child.spec.having(self.names)
        owners = {name: row.owner(name) for name in row}
        links = {name: self.names.get(owner, owner) for name, owner in owners.items() if owner}
        row = row.updated({name: replace(row[name], owner=link) for name, link in links.items()})
        try:
            return replace(row, columns=_renamed(row, self.names))
        except OpError as error:
            raise PlanError(f"Rename: {error.reason}", error.remedy) from None

    def name_after(self, name: str) -> str:
        return self.names.get(name, name)

    def name_before(self, name: str) -> str:
        return next((old for old, new in self.names.items() if new == name), name)

    def open(self) -> Reader:
        return _RenameReader(self.child.open(), dict(self.names))

    def describe(self) -> str:
        return "Rename: " + ", ".join(f"{old} -> {new}" for old, new in self.names.items())


def _renamed(columns: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    for old, new in names.items():
        if old not in columns:
            raise OpError(*no_such_column(old, columns))
        if new in columns and new not in names:
            raise OpError(f"there is a column {new!r} already", "choose another name")
    return {names.get(name, name): value for name, value in columns.items()}


class _RenameReader(UnaryReader):
    def __init__(self, child: Reader, names: dict[str, str]) -> None:
        super().__init__(child)
        self.names = names

    def _rename(self, row: Row) -> None:
        row.values = _renamed(row.values, self.names)

    def column(self, request: Request, name: str) -> Array | None:
        old = {new: old for old, new in self.names.items()}
        return self.child.column(request, old.get(name, name))

    def read(self, request: Request) -> Iterator[Row]:
        old = {new: old for old, new in self.names.items()}
        if request.sinks is not None:
            sinks = [{old.get(n, n): sink for n, sink in row.items()} for row in request.sinks]
            request = replace(request, sinks=sinks)
        if request.columns is not None:
            wanted = {old.get(name, name) for name in request.columns}
            request = replace(request, columns=frozenset({*wanted, *self.names}))
        for sample in self.child.read(request):
            if sample.error is None:
                sample.run("Rename", self._rename)
            yield sample
