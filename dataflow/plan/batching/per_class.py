"""Orders rows so that each batch holds a few labels, with equally many rows of each."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from dataflow.core.arrays import Array, Indices
from dataflow.core.rng import derive, derive_all, random_order
from dataflow.errors import PlanError
from dataflow.plan.reader import EpochOrderReader, Reader, Request

_SALT = 1 << 21  # No other step has it.


class PerClassReader(EpochOrderReader):
    """Each run of `classes * k` rows has `k` rows of each of `classes` different labels.

    In each epoch a label's rows are shuffled and cut into sets of `k`. The epoch has as many
    batches as those sets can fill. Only a label with fewer than `k` rows repeats any.
    """

    def __init__(self, child: Reader, labels: Array, classes: int, k: int) -> None:
        super().__init__(child)
        self.labels, self.classes, self.k = labels, classes, k
        self.counts = np.bincount(labels)
        if len(self.counts) < classes:
            raise PlanError(
                f"batch's per_class={k} needs {classes} different labels for a batch, and there "
                f"are {len(self.counts)}",
                "use a smaller batch, or a larger per_class",
            )
        # A label can give a batch only one set, so the largest labels may not use all of theirs.
        sets = np.maximum(1, self.counts // k)
        self.batches = int(sets.sum()) // classes
        while (fewer := int(np.minimum(sets, self.batches).sum()) // classes) < self.batches:
            self.batches = fewer
        self.sets = np.minimum(sets, self.batches)

    def __len__(self) -> int:
        return self.batches * self.classes * self.k

    def identity(self) -> Any:
        digest = hashlib.sha256(self.labels.astype("<i4").data).hexdigest()
        return ["per_class", self.classes, self.k, digest, self.child.identity()]

    def warnings(self, world_size: int) -> list[str]:
        said = []
        if (used := int(np.minimum(self.sets * self.k, self.counts).sum())) < len(self.labels) / 2:
            said.append(
                f"With per_class={self.k}, an epoch has at most {used:,} of {len(self.labels):,} "
                "rows, since a few labels hold most of them. Other rows come in each epoch."
            )
        if self.child.blocks() is not None:
            said.append(
                "per_class jumps between stored blocks, so each is read many times in an epoch. "
                "Put .cache() before .batch."
            )
        return said

    def substitutes(self, request: Request) -> list[int]:
        labels = self.labels[self.locate(request.at(np.arange(len(self))))]
        same: list[int] = np.flatnonzero(labels == labels[request.indices[0]]).tolist()
        return same

    def epoch_order(self, request: Request) -> Indices:
        key, batches = request.order_key(_SALT), self.batches
        # Lay the sets out label after label, leave out a few at random, and cut the line into a
        # column for each place in a batch.
        ranked = random_order(len(self.counts), derive(key, 0))
        labels = np.repeat(ranked, self.sets[ranked])
        numbers = np.arange(len(labels)) - np.repeat(_starts(self.sets[ranked]), self.sets[ranked])
        kept = np.sort(random_order(len(labels), derive(key, 1))[: batches * self.classes])
        table = np.empty((batches, self.classes), np.int64)
        for place, column in enumerate(kept.reshape(self.classes, batches)):
            order = random_order(batches, derive(key, 2, place))
            if place:  # The column's first label may also end the column before.
                first = labels[column[0]]
                free = np.flatnonzero(labels[table[order, place - 1]] != first)
                free = free[: np.count_nonzero(labels[column] == first)]
                order = np.concatenate([order[free], np.delete(order, free)])
            table[order, place] = column
        rows = np.lexsort((derive_all(derive(key, 3), np.arange(len(self.labels))), self.labels))
        label, number = labels[table][..., None], numbers[table][..., None]
        within = (number * self.k + np.arange(self.k)) % self.counts[label]
        order_of_rows: Indices = rows[_starts(self.counts)[label] + within].ravel()
        return order_of_rows


def _starts(counts: Array) -> Indices:
    starts: Indices = np.cumsum(counts) - counts
    return starts
