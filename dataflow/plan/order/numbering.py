"""Gives each distinct row of a reader one number, whatever order and repeats it comes in."""

from __future__ import annotations

from itertools import accumulate

import numpy as np

from dataflow.core.arrays import Indices
from dataflow.plan.order.runs import RunsReader
from dataflow.plan.reader import Reader, Request, UnaryReader, merge

_PROBED_ROWS, _PROBED_EPOCHS = 256, 24


class Numbering:
    """Follows a request down the tree, and reads nothing. The numbers lie below `count`.

    Rows are numbered in their sources. Below a `with_index`, they are numbered instead in the
    highest readers that have no shuffle or repeat below them, since it tells those rows apart.
    A zip's rows are numbered as its own if `whole_zips`, and otherwise as its first input's.
    """

    def __init__(self, reader: Reader, whole_zips: bool, numberings: int = 0) -> None:
        self._unary: list[UnaryReader] = []
        while isinstance(reader, UnaryReader) and not _is_numbered(reader, numberings):
            numberings += reader.numbers_rows
            self._unary.append(reader)
            reader = reader.child
        inputs = () if _is_numbered(reader, numberings) else reader.inputs
        self._reader, self._below = reader, [Numbering(r, whole_zips, numberings) for r in inputs]
        self._is_zip = bool(inputs) and not isinstance(reader, RunsReader)
        self._descends = bool(inputs) and not (self._is_zip and whole_zips)
        self._starts = [0, *accumulate(below.count for below in self._below)]
        self.count: int = self._starts[-1] if self._descends else len(reader)

    def numbers(self, request: Request) -> Indices:
        for reader in self._unary:
            request = reader.child_request(request)
        if not self._descends:
            return request.indices
        numbers: Indices = merge(
            self._reader.routes(request),
            lambda route: (
                self._starts[route.input] + self._below[route.input].numbers(route.request)
            ),
        )
        return numbers

    def pairs_vary(self) -> bool:
        """Whether a zip pairs other rows under another seed or in another epoch."""
        if self._is_zip and (length := len(self._reader)):
            rows = np.linspace(0, length - 1, min(length, _PROBED_ROWS)).astype(np.int64)
            requests = [Request(rows, rows, n, n) for n in range(_PROBED_EPOCHS)]
            if any(len({b.numbers(r).tobytes() for r in requests}) > 1 for b in self._below):
                return True
        return any(below.pairs_vary() for below in self._below)


def _is_numbered(reader: Reader, numberings: int) -> bool:
    """Whether a `with_index`, which is `numberings` such steps up, counts this reader's rows."""
    return numberings > 0 and not _reorders(reader, numberings)


def _reorders(reader: Reader, numberings: int) -> bool:
    if reader.reorders or reader.hidden_from >= numberings:
        return True
    return any(_reorders(below, numberings + reader.numbers_rows) for below in reader.inputs)
