"""RunsReader: the base of readers whose rows are those of others, laid end to end."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dataflow.core.arrays import Array, Indices
from dataflow.core.rng import derive
from dataflow.core.rows import Row
from dataflow.plan.reader import Reader, Request, Route, merge


class RunsReader(Reader):
    """A run is one pass over one input, and has a shuffle of its own.

    `salt` keeps the runs' seeds apart from those of another such reader further down.
    """

    def __init__(self, inputs: Sequence[Reader], salt: int) -> None:
        self.inputs, self.salt = tuple(inputs), salt

    @abstractmethod
    def find(self, indices: Indices) -> tuple[Indices, Indices]:
        """The number of each row's run, and the row's index in that run."""

    def order_parameters(self) -> Any:
        return [self.salt]

    def routes(self, request: Request) -> list[Route]:
        runs, indices = self.find(request.indices)
        routes = []
        for run in np.unique(runs).tolist() or [0]:
            rows = np.flatnonzero(runs == run)
            part = request.part(rows).at(indices[rows]).for_input(run and derive(self.salt, run))
            number = run % len(self.inputs)
            routes.append(Route(self.inputs[number], part, rows, number))
        return routes

    def read(self, request: Request) -> Iterator[Row]:
        runs = self.find(request.indices)[0].tolist()
        started = (route.reader.read(route.request) for route in self.routes(request))
        streams = dict(zip(sorted(set(runs)), started, strict=False))
        for run, blank in zip(runs, request.blank_rows(), strict=True):
            row = next(streams[run])
            row.key = blank.key  # Later steps draw by position alone, whatever the run.
            yield row

    def column(self, request: Request, name: str) -> Array | None:
        values: Array | None = merge(
            self.routes(request), lambda r: r.reader.column(r.request, name)
        )
        return values
