"""Serves the rows that a store has, and has the others computed and stored."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dataflow.errors import PlanError
from dataflow.plan.reader import (
    Indices,
    OrderReader,
    Reader,
    Request,
    Skipped,
    UnaryReader,
    readers,
)
from dataflow.sample import Array, Sample

if TYPE_CHECKING:
    from dataflow.caching.store import Store

_PROBED_ROWS, _PROBED_EPOCHS = 256, 24


class CacheReader(UnaryReader):
    """Rows are numbered as they are below any shuffle, so that each epoch finds them again."""

    def __init__(
        self, child: Reader, images: frozenset[str], open_store: Callable[[int], Store]
    ) -> None:
        super().__init__(child)
        self._images = images
        self._orders: list[OrderReader] = []
        while isinstance(child, UnaryReader):
            self._orders += [child] if isinstance(child, OrderReader) else []
            child = child.child
        if any(map(_varies, readers(child))):
            raise PlanError(
                "cache cannot find rows again that are shuffled or drawn before a join",
                "cache each dataset before it is joined, or shuffle after joining",
            )
        self._rows = len(child)
        self._open_store = open_store
        self._opening = threading.Lock()
        self._store: Store | None = None

    def acquire(self) -> None:
        self._opened()

    def _opened(self) -> Store:
        """Not before it is needed: this looks at every file, which `len` has no use for."""
        if self._store is None:
            with self._opening:
                self._store = self._store or self._open_store(self._rows)
        return self._store

    def __getstate__(self) -> dict[str, Any]:
        self._opened()
        return {k: v for k, v in vars(self).items() if k not in ("_open_store", "_opening")}

    def read(self, request: Request) -> Iterator[Sample]:
        if request.columns is not None and self._images and not self._images & request.columns:
            yield from self.child.read(request)  # A look at the labels is no reason to read files.
            return
        store, numbers = self._opened(), self._numbers(request).tolist()
        whole = replace(request, sinks=None, columns=None)
        present = list(map(store.has, numbers))
        computed: Iterator[Sample] = iter(())
        if not all(present):
            computed = self.child.read(whole.part(np.flatnonzero(np.logical_not(present))))
        if request.ahead:
            deque(computed, maxlen=0)
            yield from request.samples()
            return
        known = request.faults.known
        for row, sample in enumerate(request.samples()):
            if present[row] and (found := store.get(numbers[row])):
                values, sample.path, sample.index = found
                sample.values = values or {}
                if values is None:
                    sample.error = Skipped()
                elif known:
                    sample.error = known.get((sample.position, sample.index))
                yield sample
            else:
                source = self.child.read(whole.part(np.array([row]))) if present[row] else computed
                yield _stored(store, numbers[row], next(source))

    def _numbers(self, request: Request) -> Indices:
        for order in self._orders:
            request = request.at(order.locate(request))
        return request.indices


def _stored(store: Store, number: int, sample: Sample) -> Sample:
    if sample.error is None or isinstance(sample.error, Skipped):
        began = sample.context.begin(sample, "Cache")
        store.put(number, (None if sample.error else sample.values, sample.path, sample.index))
        sample.context.end("Cache", began)
    return sample


def _varies(reader: Reader) -> bool:
    """Whether a reader that picks rows picks others under another seed or in another epoch."""
    if not (isinstance(reader, OrderReader) or len(reader.inputs) > 1) or not len(reader):
        return False
    tables: dict[int, Array] = {}

    def table(source: Reader) -> Array:
        if id(source) not in tables:
            tables[id(source)] = np.arange(len(source)) + (len(tables) << 48)
        return tables[id(source)]

    rows = np.linspace(0, len(reader) - 1, min(len(reader), _PROBED_ROWS)).astype(np.int64)
    picks = (reader.gather(Request(rows, rows + n, n, n), table) for n in range(_PROBED_EPOCHS))
    return len({pick.tobytes() for pick in picks}) > 1
