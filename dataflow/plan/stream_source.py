"""Rows that the driver has, and sends along with the tasks that need them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dataflow.core.rows import Row
from dataflow.plan.reader import Reader, Request
from dataflow.plan.source import SourceArgs


class StreamReader(Reader):
    """Reads `Request.fed`. It cannot know a length, and gives 0."""

    def __len__(self) -> int:
        return 0

    def identity(self) -> Any:
        return ["fed"]

    def read(self, request: Request) -> Iterator[Row]:
        for row in request.samples():
            values, row.path, row.index = request.fed[row.index]
            row.values = dict(values)
            row.error = request.faults.known_failures.get((row.position, row.index))
            yield row


@dataclass(frozen=True)
class StreamArgs(SourceArgs):
    """A source that can only be read from its start, which the driver does."""

    sized = False

    @abstractmethod
    def rows(self, epoch: int) -> Iterator[dict[str, Any]]: ...

    def open(self) -> Reader:
        return StreamReader()
