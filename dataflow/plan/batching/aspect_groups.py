"""Reorders samples so that each batch holds images of similar aspect ratio."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dataflow.core import layouts
from dataflow.core.arrays import Array, Indices
from dataflow.errors import PlanError
from dataflow.kernels.decode.open_image import open_image
from dataflow.plan.reader import EpochOrderReader, Reader, Request
from dataflow.plan.source import SourceReader, gather, source_readers

ASPECT_EDGES = tuple(2 ** (step / 3) for step in range(-3, 4))
_ROWS_AT_ONCE = 256
_UNKNOWN = -1  # The bin of damaged images, which are reported when their batch is due.
_measured: WeakKeyDictionary[Reader, dict[tuple[str, ...], Array]] = WeakKeyDictionary()


class GroupedReader(EpochOrderReader):
    """Each run of `size` rows comes from one bin of width / height, but for the bins' leftovers,
    which end the epoch. `names` are those that the image may have in its source."""

    def __init__(
        self, child: Reader, size: int, edges: Sequence[float], names: tuple[str, ...]
    ) -> None:
        super().__init__(child)
        self.size = size
        self.edges = list(edges)
        self.bins = [
            (source, _bins(_aspects(source, names), edges)) for source in source_readers(child)
        ]
        if len(self) and (self._bins(0, 0) == _UNKNOWN).all():
            raise PlanError(
                "batch's group_by finds no image to measure in the source",
                "let the source give the images, and put it first in a zip; or leave group_by out",
            )

    def identity(self) -> Any:
        return ["group", self.size, self.edges, self.child.identity()]

    def _bins(self, seed: int, epoch: int) -> Array:
        rows = np.arange(len(self))
        return gather(
            lambda source: next(table for owner, table in self.bins if owner is source),
            self.child,
            Request(rows, rows, seed, epoch),
        )

    def epoch_order(self, request: Request) -> Indices:
        bins = self._bins(request.seed, request.epoch)
        full, leftovers = [], []
        for number in range(_UNKNOWN, len(self.edges) + 1):
            members = np.flatnonzero(bins == number)
            whole = len(members) - len(members) % self.size
            full.append(members[:whole].reshape(-1, min(self.size, len(bins) + 1)))
            leftovers.append(members[whole:])
        batches = np.concatenate(full)
        return np.concatenate([batches[np.argsort(batches[:, -1])].ravel(), *leftovers])


def _bins(aspects: Array, edges: Sequence[float]) -> Array:
    bins = np.searchsorted(edges, aspects, "right")
    return np.where(np.isnan(aspects), _UNKNOWN, bins).astype(np.int16)


def _aspects(source: SourceReader, names: tuple[str, ...]) -> Array:
    """Each image's width / height, from what the source knows, or else from the headers."""
    known = _measured.setdefault(source, {})
    if names not in known:
        sizes = source.image_sizes()
        if sizes is None:
            parts = np.array_split(np.arange(len(source)), 1 + len(source) // _ROWS_AT_ONCE)
            with ThreadPoolExecutor(8) as threads:
                sizes = np.concatenate(list(threads.map(partial(_sizes, source, names), parts)))
        known[names] = sizes[:, 1] / sizes[:, 0]
    return known[names]


def _sizes(source: Reader, names: tuple[str, ...], indices: Indices) -> Array:
    sizes = np.full((len(indices), 2), np.nan)
    for number, row in enumerate(source.read(Request(indices, indices, columns=frozenset(names)))):
        with contextlib.suppress(Exception):
            image = next(row.values[name] for name in names if name in row.values)
            if isinstance(image, bytes):
                header = open_image(image)
                sizes[number] = header.height, header.width
            else:
                sizes[number] = layouts.size_of(image.shape)
    return sizes
