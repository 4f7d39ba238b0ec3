"""Reorders samples so that each batch holds images of similar aspect ratio."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dataflow.kernels.decode import open_image
from dataflow.plan.reader import Indices, OrderReader, Reader, Request, readers
from dataflow.sample import Array

ASPECT_EDGES = tuple(2 ** (step / 3) for step in range(-3, 4))
_ROWS_AT_ONCE = 256
_measured: WeakKeyDictionary[Reader, Array] = WeakKeyDictionary()


class GroupedReader(OrderReader):
    """Each run of `size` rows comes from one bin of width / height, but for the bins' leftovers,
    which end the epoch."""

    def __init__(self, child: Reader, size: int, edges: Sequence[float]) -> None:
        super().__init__(child)
        self.size = size
        self.edges = list(edges)
        self.bins = [
            (source, np.searchsorted(edges, _aspects(source), "right").astype(np.int16))
            for source in readers(child)
            if not source.inputs
        ]
        self._last: tuple[tuple[int, int], Indices] | None = None

    def identity(self) -> Any:
        return ["group", self.size, self.edges, self.child.identity()]

    def locate(self, request: Request) -> Indices:
        last, key = self._last, (request.seed, request.epoch)
        if last is None or last[0] != key:
            last = self._last = key, self._order(*key)
        return last[1][request.indices]

    def _order(self, seed: int, epoch: int) -> Indices:
        rows = np.arange(len(self))
        bins = self.child.gather(
            Request(rows, rows, seed, epoch),
            lambda source: next(table for owner, table in self.bins if owner is source),
        )
        full, leftovers = [], []
        for number in range(len(self.edges) + 1):
            members = np.flatnonzero(bins == number)
            whole = len(members) - len(members) % self.size
            full.append(members[:whole].reshape(-1, self.size))
            leftovers.append(members[whole:])
        batches = np.concatenate(full)
        return np.concatenate([batches[np.argsort(batches[:, -1])].ravel(), *leftovers])


def _aspects(source: Reader) -> Array:
    """Each image's width / height, from what the source knows, or else from the headers."""
    if source not in _measured:
        sizes = source.image_sizes()
        if sizes is None:
            parts = np.array_split(np.arange(len(source)), 1 + len(source) // _ROWS_AT_ONCE)
            with ThreadPoolExecutor(8) as threads:
                sizes = np.concatenate(list(threads.map(lambda part: _sizes(source, part), parts)))
        _measured[source] = sizes[:, 1] / sizes[:, 0]
    return _measured[source]


def _sizes(source: Reader, indices: Indices) -> Array:
    sizes = np.ones((len(indices), 2))
    request = Request(indices, indices, columns=frozenset({"image"}))
    for row, sample in enumerate(source.read(request)):
        # A damaged image counts as square here, and is reported when its batch is due.
        with contextlib.suppress(Exception):
            image = sample.values["image"]
            if isinstance(image, bytes):
                header = open_image(image)
                sizes[row] = header.height, header.width
            else:
                sizes[row] = image.shape[:2]
    return sizes
