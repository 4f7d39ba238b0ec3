"""Source: the leaf of a tree, and what a new kind of source implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec
from dataflow.errors import printable
from dataflow.plan.node import Node
from dataflow.plan.reader import Reader, Request


class SourceReader(Reader):
    """Reads a source's rows one at a time."""

    def path(self, index: int) -> str | None:
        """The file that messages name for a row."""
        return None

    @abstractmethod
    def row(self, row: Row, request: Request) -> dict[str, Any]:
        """The values of row `row.index`. Arrays that the source keeps must be read-only."""

    def read(self, request: Request) -> Iterator[Row]:
        def fill(row: Row) -> None:
            row.values = self.row(row, request)

        for row in request.samples():
            row.path = self.path(row.index)
            if row.error is None:
                row.run("read", fill)
            yield row


@dataclass(frozen=True)
class SourceArgs(ABC):
    """Where a source's rows come from. The fields are the arguments of its public class."""

    name: ClassVar[str]
    sized: ClassVar[bool] = True

    @abstractmethod
    def infer(self) -> RowSpec: ...

    @abstractmethod
    def open(self) -> Reader: ...

    @cached_property
    def reader(self) -> Reader:
        """Opened once, for every tree that is built on this origin."""
        return self.open()

    def describe(self) -> str:
        """The name, the first argument, and the others that are not at their defaults."""
        first, *others = (field for field in fields(self))
        shown = [_brief(getattr(self, first.name))]
        for field in others:
            value = getattr(self, field.name)
            if field.default is MISSING or _brief(value) != _brief(field.default):
                shown.append(f"{field.name}={_brief(value)}")
        return f"{self.name}({', '.join(shown)})"


def _brief(value: object) -> str:
    if value is None or isinstance(value, str | int | float):
        return printable(repr(value))
    return f"<{type(value).__name__}>"


@dataclass(frozen=True)
class Source(Node):
    """A leaf, named after its origin."""

    origin: SourceArgs

    @property
    def name(self) -> str:
        return self.origin.name

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    @property
    def sized(self) -> bool:
        return self.origin.sized

    def with_children(self, children: tuple[Node, ...]) -> Node:
        return self

    def infer(self) -> RowSpec:
        return self.origin.infer()

    def open(self) -> Reader:
        return self.origin.reader

    def describe(self) -> str:
        return self.origin.describe()
