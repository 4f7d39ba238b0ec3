"""What runs in place of torch's fetcher, in a worker or in the caller."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch.utils.data import _DatasetKind, default_collate, get_worker_info

from dataflow.ops.deferred import deferring_open
from dataflow.runtime.seek_index import SharedSeekIndex
from dataflow.torch.dataloader import batches
from dataflow.torch.dataloader.slots import Slots
from dataflow.torch.dataloader.swaps import Swaps
from dataflow.torch.dataloader.watch import Watch

_WORTH_WATCHING = 0.002  # Seconds a batch. Watching a quicker one would slow it.


class Watched(NamedTuple):
    """A batch, with what the watch found. Pinning passes through a named tuple."""

    batch: Any
    warning: str | None


class Fetcher:
    """Runs `theirs`, a fetcher of torch's, with images deferred. `watch` looks for slow steps."""

    def __init__(
        self, theirs: Any, seeking: SharedSeekIndex | None, watch: Watch | None, swaps: Swaps
    ) -> None:
        self._theirs, self._swaps = theirs, swaps
        self._deferring = deferring_open(seeking.index if seeking else None)
        self._watch = watch
        # So the first batch, which imports and opens things, is not watched.
        self._last_seconds = 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_theirs"], name)

    def fetch(self, indices: Any) -> Any:
        with self._deferring:
            if (watch := self._watch) is None:
                return self._batch(indices)
            worth_it, start = self._last_seconds > _WORTH_WATCHING, time.thread_time()
            with watch.watching() if worth_it else contextlib.nullcontext():
                batch = self._batch(indices)
            self._last_seconds = time.thread_time() - start
        if not watch.has_seen_enough:
            return batch
        self._watch = None
        return Watched(batch, watch.warning(has_transforms=bool(self._swaps.swaps)))

    def _batch(self, indices: Any) -> Any:
        raise NotImplementedError


class CallerFetcher(Fetcher):
    """The dataset is the user's own object here, so it has our transforms only during a fetch."""

    def _batch(self, indices: Any) -> Any:
        with self._swaps:
            return self._theirs.fetch(indices)


class WorkerFetcher(Fetcher):
    """Sends a batch's large tensors in one of `slots`."""

    def __init__(self, *arguments: Any, slots: Slots) -> None:
        super().__init__(*arguments)
        self._slots = slots
        self._has_large_tensors = True  # Until a batch shows otherwise.

    def _batch(self, indices: Any) -> Any:
        theirs = self._theirs
        if not (theirs.auto_collation and self._has_large_tensors):
            return theirs.fetch(indices)
        if theirs.collate_fn is not default_collate:
            return batches.move_to_slot(theirs.fetch(indices), self._slots)
        if hasattr(theirs, "dataset_iter") or getattr(theirs.dataset, "__getitems__", None):
            samples = self._list_samples(indices)
            count, rest = len(samples), iter(samples)
        else:
            indices = list(indices)
            count, rest = len(indices), (theirs.dataset[index] for index in indices)
        first = list(itertools.islice(rest, 1))
        self._has_large_tensors = any(batches.large_tensors(first))
        if not self._has_large_tensors:
            return default_collate([*first, *rest])
        return batches.collate_in_slot(first[0], rest, count, self._slots)

    def _list_samples(self, indices: Any) -> Any:
        self._theirs.collate_fn = lambda samples: samples
        try:
            return self._theirs.fetch(indices)
        finally:
            self._theirs.collate_fn = default_collate


@dataclass
class WorkerStart:
    """The `worker_init_fn` that torch is given. It calls the user's first."""

    users: Callable[[int], None] | None
    seeking: SharedSeekIndex | None
    watches: bool

    def __call__(self, worker: int) -> None:
        if self.users is not None:
            self.users(worker)
        info: Any = get_worker_info()
        swaps = Swaps(info.dataset)
        swaps.make()
        kinds: Any = _DatasetKind
        create, slots = kinds.create_fetcher, Slots()
        watch = Watch() if self.watches and worker == 0 else None

        def create_ours(kind: Any, dataset: Any, *others: Any) -> Any:
            theirs = create(kind, dataset, *others)
            if dataset is not info.dataset:  # A loader inside the user's dataset.
                return theirs
            return WorkerFetcher(theirs, self.seeking, watch, swaps, slots=slots)

        # torch has no hook for this. The change ends with the worker's process.
        kinds.create_fetcher = staticmethod(create_ours)
