"""Gives each distinct row of a reader one number, whatever order and repeats it comes in."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate

import numpy as np

from dataflow.errors import PlanError
from dataflow.plan.reader import Indices, OrderReader, Reader, Request, UnaryReader
from dataflow.plan.runs import RunsReader
from dataflow.sample import Array

_PROBED_ROWS, _PROBED_EPOCHS = 256, 24


class Numbering:
    """Follows a request down the tree as `read` would, to the sources or zips, and reads nothing.

    The numbers lie below `count`.
    """

    def __init__(self, reader: Reader) -> None:
        self._orders: list[OrderReader] = []
        while isinstance(reader, UnaryReader):
            self._orders += [reader] if isinstance(reader, OrderReader) else []
            reader = reader.child
        self._base = reader
        self._below = [Numbering(below) for below in reader.inputs]
        self._runs = reader if isinstance(reader, RunsReader) else None
        self._starts = [0, *accumulate(below.count for below in self._below)]
        self.count: int = len(reader) if self._runs is None else self._starts[-1]
        # Whether samples may get other random keys than the request itself would give them.
        self.rekeys: bool = self._runs is not None or any(n.rekeys for n in self._below[:1])
        if self._runs is None and any(below._varies(len(reader)) for below in self._below):
            raise PlanError(
                "cache stands after a zip with a shuffled input, which pairs other rows in each "
                "epoch",
                "cache each input before the zip, or shuffle after it",
            )

    def numbers(self, request: Request) -> Indices:
        request = self._ordered(request)
        if self._runs is None:
            return request.indices
        return self._by_run(request, lambda n, part: self._starts[n] + self._below[n].numbers(part))

    def keys(self, request: Request) -> Array:
        """The `key` that reading would give each sample."""
        request = self._ordered(request)
        if self._runs is not None:
            return self._by_run(request, lambda n, part: self._below[n].keys(part))
        if self._below:
            return self._below[0].keys(request)
        return np.array([sample.key for sample in request.samples()], np.uint64)

    def _ordered(self, request: Request) -> Request:
        for order in self._orders:
            request = request.at(order.locate(request))
        return request

    def _by_run(self, request: Request, look_up: Callable[[int, Request], Array]) -> Array:
        assert self._runs is not None
        find = self._base.inputs.index
        merged: Array = self._runs._merged(request, lambda run, part: look_up(find(run), part))
        return merged

    def _varies(self, length: int) -> bool:
        """Whether the first `length` rows are others under another seed or in another epoch."""
        rows = np.linspace(0, length - 1, min(length, _PROBED_ROWS)).astype(np.int64)
        picks = (self.numbers(Request(rows, rows, n, n)) for n in range(_PROBED_EPOCHS))
        return length > 0 and len({pick.tobytes() for pick in picks}) > 1
