"""What runs in place of torch's fetcher, in a worker or in the caller."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import _DatasetKind, default_collate, get_worker_info

from dataflow.ops.deferred import deferring_open, make_plain
from dataflow.ops.foreign.attributes import Swaps
from dataflow.ops.foreign.drop_in import swaps_in
from dataflow.runtime.seek_index import SharedSeekIndex
from dataflow.torch.dataloader import batches, folders
from dataflow.torch.dataloader.slots import OwnMemory, Slots
from dataflow.torch.dataloader.watch import Watch, Watched


class Fetcher:
    """Runs `theirs`, a fetcher of torch's, with images deferred. `watch` looks for slow steps.

    A worker has `slots`, in which it sends a batch's large tensors. In the caller the dataset is
    the user's own object, so it has our transforms only during a fetch.
    """

    def __init__(
        self,
        theirs: Any,
        seeking: SharedSeekIndex | None,
        watch: Watch | None,
        swaps: Swaps,
        slots: Slots | None = None,
    ) -> None:
        self._theirs, self._watch, self._swaps, self._slots = theirs, watch, swaps, slots
        self._deferring = deferring_open(seeking.index if seeking else None)
        self._has_folders = any(known for _, _, known in folders.leaves(theirs.dataset))
        # Whether we put batches together. A batch may show that this gains nothing.
        self._collates = theirs.auto_collation and (self._has_folders or slots is not None)
        self._swaps_each_time = slots is None and bool(swaps.found)
        # Pickling makes a worker's images plain, and `default_collate` refuses any.
        self._may_give_images = slots is None and theirs.collate_fn is not default_collate

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_theirs"], name)

    def fetch(self, indices: Any) -> Any:
        with self._deferring:
            if self._watch is None:
                return self._batch(indices)
            samples = len(indices) if isinstance(indices, list) else 1
            fetched = self._watch.fetch(lambda: self._batch(indices), samples)
        if type(fetched) is Watched:
            self._watch = None
        return fetched

    def _batch(self, indices: Any) -> Any:
        if self._swaps_each_time:
            with self._swaps:
                batch = self._collated(indices)
        else:
            batch = self._collated(indices) if self._collates else self._theirs.fetch(indices)
        if self._may_give_images:
            make_plain(batch)
        return batch

    def _collated(self, indices: Any) -> Any:
        theirs, slots = self._theirs, self._slots
        if not self._collates:
            return theirs.fetch(indices)
        stacks = theirs.collate_fn is default_collate
        if hasattr(theirs, "dataset_iter") or not folders.makes_items_singly(theirs.dataset):
            samples = self._list_samples(indices)  # `__getitems__` may give any type.
        else:
            indices, items = list(indices), folders.Items(theirs.dataset)
            if stacks and indices:
                return self._stacked(lambda at, room: items.get(indices[at], room), len(indices))
            samples = [items.get(index) for index in indices]
        if stacks and type(samples) is list and samples:
            return self._stacked(lambda at, _: samples[at], len(samples))
        batch = theirs.collate_fn(samples)
        self._collates = self._has_folders or any(batches.large_tensors(batch))
        return batch if slots is None else batches.move_to_slot(batch, slots)

    def _stacked(self, make: batches.Make, count: int) -> Any:
        first = make(0, np.empty)
        self._collates = self._has_folders or any(batches.large_tensors(first))
        return batches.collate_in_slot(first, make, count, self._slots or OwnMemory())

    def _list_samples(self, indices: Any) -> Any:
        collate, self._theirs.collate_fn = self._theirs.collate_fn, lambda samples: samples
        try:
            return self._theirs.fetch(indices)
        finally:
            self._theirs.collate_fn = collate


@dataclass
class WorkerStart:
    """The `worker_init_fn` that torch is given. It calls the user's first."""

    users: Callable[[int], None] | None
    seeking: SharedSeekIndex | None
    watches: bool
    mappings: int  # The key of the `Mappings` in which the main process receives the batches.

    def __call__(self, worker: int) -> None:
        if self.users is not None:
            self.users(worker)
        info: Any = get_worker_info()
        swaps = swaps_in(info.dataset)
        swaps.__enter__()  # For the worker's whole life.
        kinds: Any = _DatasetKind
        create, slots = kinds.create_fetcher, Slots(self.mappings)
        watch = Watch(bool(swaps.found)) if self.watches and worker == 0 else None

        def create_ours(kind: Any, dataset: Any, *others: Any) -> Any:
            theirs = create(kind, dataset, *others)
            if dataset is not info.dataset:  # A loader inside the user's dataset.
                return theirs
            return Fetcher(theirs, self.seeking, watch, swaps, slots)

        # torch has no hook for this. The change ends with the worker's process.
        kinds.create_fetcher = staticmethod(create_ours)
