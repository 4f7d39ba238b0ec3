"""Serves the rows that a store has, and has the others computed and stored."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dataflow.core.rows import Row
from dataflow.plan.caching.numbering import Numbering
from dataflow.plan.reader import Reader, Request, Skipped, UnaryReader

if TYPE_CHECKING:
    from dataflow.plan.caching.store import Store


class CacheReader(UnaryReader):
    """`open_store` is given the number of distinct rows."""

    def __init__(self, child: Reader, open_store: Callable[[int], Store]) -> None:
        super().__init__(child)
        self._numbering = Numbering(child)
        self._open_store = open_store
        self._opening = threading.Lock()
        self._store: Store | None = None

    def acquire(self) -> None:
        self._opened()

    def _opened(self) -> Store:
        """Not before it is needed: this looks at every file, which `len` has no use for."""
        if self._store is None:
            with self._opening:
                self._store = self._store or self._open_store(self._numbering.count)
        return self._store

    def __getstate__(self) -> dict[str, Any]:
        self._opened()
        return {k: v for k, v in vars(self).items() if k not in ("_open_store", "_opening")}

    def read(self, request: Request) -> Iterator[Row]:
        store, numbers = self._opened(), self._numbering.numbers(request).tolist()
        whole = replace(request, sinks=None, columns=None)
        present = list(map(store.has, numbers))
        computed: Iterator[Row] = iter(())
        if not all(present):
            computed = self.child.read(whole.part(np.flatnonzero(np.logical_not(present))))
        if request.ahead:
            deque(computed, maxlen=0)
            yield from request.samples()
            return
        known = request.faults.known_failures
        for row, sample in enumerate(request.samples()):
            if present[row] and (found := store.get(numbers[row])):
                values, sample.path, sample.index = found
                sample.values = values or {}
                if values is None:
                    sample.error = Skipped()
                elif known:
                    sample.error = known.get((sample.position, sample.index))
                yield sample
            elif present[row]:  # But damaged.
                (fresh,) = self.child.read(whole.part(np.array([row])))
                yield _stored(store, numbers[row], fresh)
            else:  # A repeat of the row, or another worker, may have stored it since.
                fresh = next(computed)
                yield fresh if store.has(numbers[row]) else _stored(store, numbers[row], fresh)


def _stored(store: Store, number: int, row: Row) -> Row:
    if row.error is None or isinstance(row.error, Skipped):
        began = row.context.begin(row, "Cache")
        store.put(number, (None if row.error else row.values, row.path, row.index))
        row.context.end("Cache", began)
    return row
