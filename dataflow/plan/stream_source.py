"""Sources without an index: the driver reads their rows, and sends them with each task."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dataflow.core.rows import Row
from dataflow.plan.reader import Reader, Request
from dataflow.plan.source import SourceArgs, SourceReader


class StreamReader(SourceReader):
    """Reads `Context.stream_rows`. It cannot know a length, and gives 0."""

    def __len__(self) -> int:
        return 0

    def identity(self) -> Any:
        return ["fed"]

    def read(self, request: Request) -> Iterator[Row]:
        for row in request.blank_rows():
            values, row.path, row.index = request.context.stream_rows[row.index]
            row.values = dict(values)
            yield row


@dataclass(frozen=True)
class StreamArgs(SourceArgs):
    """A source that can only be read from its start, which the driver does."""

    sized = False

    @abstractmethod
    def rows(self, epoch: int) -> Iterator[dict[str, Any]]: ...

    def open(self) -> Reader:
        return StreamReader()
