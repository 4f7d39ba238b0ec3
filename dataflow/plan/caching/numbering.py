"""Gives each distinct row of a reader one number, whatever order and repeats it comes in."""

from __future__ import annotations

from itertools import accumulate

import numpy as np

from dataflow.core.arrays import Indices
from dataflow.errors import PlanError
from dataflow.plan.order.runs import RunsReader
from dataflow.plan.reader import Reader, Request, UnaryReader, merge

_PROBED_ROWS, _PROBED_EPOCHS = 256, 24


class Numbering:
    """Follows a request down to the sources or zips, and reads nothing.

    The numbers lie below `count`.
    """

    def __init__(self, reader: Reader) -> None:
        self._unary: list[UnaryReader] = []
        while isinstance(reader, UnaryReader):
            self._unary.append(reader)
            reader = reader.child
        self._below = [Numbering(below) for below in reader.inputs]
        self._runs = reader if isinstance(reader, RunsReader) else None
        self._starts = [0, *accumulate(below.count for below in self._below)]
        self.count: int = len(reader) if self._runs is None else self._starts[-1]
        if self._runs is None and any(below._varies(len(reader)) for below in self._below):
            raise PlanError(
                "cache stands after a zip with a shuffled input, which pairs other rows in each "
                "epoch",
                "cache each input before the zip, or shuffle after it",
            )

    def numbers(self, request: Request) -> Indices:
        for reader in self._unary:
            request = reader.child_request(request)
        if (runs := self._runs) is None:
            return request.indices

        def within(run: Reader, part: Request) -> Indices:
            which = runs.inputs.index(run)
            return self._starts[which] + self._below[which].numbers(part)

        numbers: Indices = merge(runs.routes(request), within)
        return numbers

    def _varies(self, length: int) -> bool:
        """Whether the first `length` rows are others under another seed or in another epoch."""
        rows = np.linspace(0, length - 1, min(length, _PROBED_ROWS)).astype(np.int64)
        picks = (self.numbers(Request(rows, rows, n, n)) for n in range(_PROBED_EPOCHS))
        return length > 0 and len({pick.tobytes() for pick in picks}) > 1
