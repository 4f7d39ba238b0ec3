"""Rows that the driver has, and sends along with the tasks that need them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dataflow.core.rows import Sample
from dataflow.plan.reader import Reader, Request
from dataflow.plan.source import Origin


class FedReader(Reader):
    """Reads `Request.fed`. It cannot know a length, and gives 0."""

    def __len__(self) -> int:
        return 0

    def identity(self) -> Any:
        return ["fed"]

    def read(self, request: Request) -> Iterator[Sample]:
        for sample in request.samples():
            values, sample.path, sample.index = request.fed[sample.index]
            sample.values = dict(values)
            sample.error = request.faults.known.get((sample.position, sample.index))
            yield sample


@dataclass(frozen=True)
class StreamOrigin(Origin):
    """A source that can only be read from its start, which the driver does."""

    sized = False

    @abstractmethod
    def rows(self, epoch: int) -> Iterator[dict[str, Any]]: ...

    def open(self) -> Reader:
        return FedReader()
