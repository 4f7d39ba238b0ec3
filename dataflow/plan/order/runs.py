"""RunsReader: the base of readers whose rows are those of others, laid end to end."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.rng import derive
from dataflow.core.rows import Row
from dataflow.plan.reader import Indices, Reader, Request


class RunsReader(Reader):
    """Each run shuffles on its own. `salt` keeps its orders from those of runs inside it."""

    def __init__(self, salt: int) -> None:
        self.salt = salt

    @abstractmethod
    def find(self, indices: Indices) -> tuple[Indices, Indices]:
        """The number of each row's run, and the row's index in that run."""

    @abstractmethod
    def run(self, number: int) -> Reader: ...

    def read(self, request: Request) -> Iterator[Row]:
        numbers, parts = self._parts(request)
        streams = {number: self.run(number).read(part) for number, _, part in parts}
        for number, blank in zip(numbers.tolist(), request.samples(), strict=True):
            row = next(streams[number])
            row.key = blank.key  # Later steps draw by position alone, whatever the run.
            yield row

    def gather(self, request: Request, table: Callable[[Reader], Array]) -> Array:
        entries: Array = self._merged(request, lambda run, part: run.gather(part, table))
        return entries

    def column(self, request: Request, name: str) -> Array | None:
        values: Array | None = self._merged(request, lambda run, part: run.column(part, name))
        return values

    def _merged(self, request: Request, look_up: Callable[[Reader, Request], Any]) -> Any:
        _, parts = self._parts(request)
        if not parts:
            return look_up(self.run(0), request)
        found = [look_up(self.run(number), part) for number, _, part in parts]
        if any(entries is None for entries in found):
            return None
        merged = np.concatenate(found)
        merged[np.concatenate([rows for _, rows, _ in parts])] = merged.copy()
        return merged

    def _parts(self, request: Request) -> tuple[Indices, list[tuple[int, Array, Request]]]:
        numbers, indices = self.find(request.indices)
        parts = []
        for number in np.unique(numbers).tolist():
            rows = np.flatnonzero(numbers == number)
            part = request.part(rows).at(indices[rows])
            parts.append((number, rows, part.branch(number and derive(self.salt, number))))
        return numbers, parts
