"""Loader: the core loader where a `DataLoader` stood."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cloudpickle
import torch

from dataflow import plan
from dataflow.dataset import Dataset, loader_options
from dataflow.errors import ArgumentTypeError, SampleError
from dataflow.runtime import split_tail
from dataflow.runtime.loader import Loader as CoreLoader
from dataflow.torch import ranks
from dataflow.torch.device_ops import Finisher
from dataflow.torch.iterator import DeviceIterator
from dataflow.torch.tensors import Selection, require_dataset
from dataflow.torch.transfer import Transfer, checked_device, transfer_to

_INSTEAD = {
    "batch_size": "end the dataset with .batch(n)",
    "drop_last": "end the dataset with .batch(n, drop_last=True)",
    "shuffle": "add .shuffle() to the dataset",
    "sampler": "leave it out, since the loader shards by itself, or use TorchDataset",
    "batch_sampler": "use TorchDataset in a DataLoader",
    "collate_fn": "add .map_samples(fn) after .batch",
    "pin_memory": "pass device='cuda'",
    "persistent_workers": "leave it out, since workers always stay up",
    "worker_init_fn": "leave it out, since generators are seeded for each sample",
    "generator": "pass seed",
}


class Loader:
    """Yields a dataset's batches as tensors: dicts, or tuples of `columns`.

    With a `device`, batches are sent there one step ahead, as uint8 if the pipeline ends in a
    normalise. `dtype` and `channels_last` apply to the images. The other options are those of
    `Dataset.loader`; without `rank` and `world_size`, the loader finds them when a loop starts.
    """

    batch_sampler = None  # Lightning reads it from a loader that has a sampler.

    def __init__(
        self,
        dataset: Dataset,
        columns: str | Sequence[str] | None = None,
        device: torch.device | str | int | None = None,
        *,
        dtype: torch.dtype | None = None,
        channels_last: bool = False,
        **options: Any,
    ) -> None:
        require_dataset("Loader", dataset)
        for name in sorted(options.keys() & _INSTEAD):
            raise ArgumentTypeError(f"Loader has no option {name!r}", _INSTEAD[name])
        spec = dataset.spec
        self._written = dataset.node
        self._options = loader_options(dataset, **options)
        self._selection = Selection(columns, spec)
        self._device = None if device is None else checked_device(device)
        self._split = (
            split_tail.Split(dataset.node) if device is None else split_tail.split(dataset.node)
        )
        self._finish = Finisher(spec, self._split.lookups, dtype, channels_last)
        self._transfer: Transfer | None = None
        self._loop: DeviceIterator | None = (
            None  # The last one that began, unless we were moved since.
        )
        self._start_batch: tuple[int, int] | None = None  # Its position depends on the ranks.
        self._open(None)

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        return len(self._sharded())

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return _Iterator(self)

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @cached_property
    def dataset(self) -> Dataset:
        """The samples before `.batch`, so its length is their number over all ranks."""
        batch = _last_batch(self._written)
        return Dataset(self._written if batch is None else batch.children[0])

    @property
    def batch_size(self) -> int | None:
        return getattr(_last_batch(self._written), "n", None)

    @property
    def drop_last(self) -> bool:
        return getattr(_last_batch(self._written), "drop_last", False)

    @property
    def sampler(self) -> _Sampler:
        """For code that calls `loader.sampler.set_epoch`."""
        return _Sampler(self)

    @property
    def errors(self) -> list[SampleError]:
        """The samples that were skipped or replaced, each once."""
        return self._core.errors

    def set_epoch(self, epoch: int, start_batch: int | None = None) -> None:
        """Make the next loop that epoch. A position that was just loaded for it is kept."""
        self._core.set_epoch(epoch, start_batch)
        if start_batch is not None:
            self._start_batch = epoch, start_batch
        elif self._start_batch is not None and self._start_batch[0] != epoch:
            self._start_batch = None
        self._end_loop()

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that the user received, equal on every rank."""
        if self._loop is not None and self._loop.received is not None:
            return dict(self._loop.received)
        return self._core.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved position, at any world size."""
        self._core.load_state_dict(state)
        self._start_batch = None
        self._end_loop()

    def stats(self) -> dict[str, Any]:
        """The rate, the time spent waiting for batches, and the time in each op, so far."""
        return self._core.stats()

    def explain(self) -> str:
        """The core loader's account, and what is left to the device."""
        if self._device is None:
            return self._core.explain()
        moved = ", ".join(op.describe() for op in self._split.ops)
        return f"{self._core.explain()}\n\nOn {self._device}:\n  {moved or 'nothing'}"

    def close(self) -> None:
        """Stop the workers. Batches stay valid, and a later loop starts new workers."""
        if self._loop is not None:
            self._loop.stop()
        if self._transfer is not None:
            self._transfer.close()
            self._transfer = None
        self._core.close()

    def __getstate__(self) -> bytes:
        """The pipeline and the position. cloudpickle lets lambdas reach a spawned rank."""
        kept = {k: v for k, v in vars(self).items() if k not in ("_core", "dataset")}
        data: bytes = cloudpickle.dumps(({**kept, "_transfer": None, "_loop": None}, self._next()))
        return data

    def __setstate__(self, data: bytes) -> None:
        kept, position = cloudpickle.loads(data)
        vars(self).update(kept)
        self._open(position)

    def _detect(self) -> tuple[int, int]:
        if self._options.world_size is None:
            return ranks.detect()
        return self._options.rank or 0, self._options.world_size

    def _open(self, position: _Position | None) -> None:
        shard = self._detect()
        core = CoreLoader(
            self._split.head, replace(self._options, rank=shard[0], world_size=shard[1])
        )
        if position is not None:
            core.load_state_dict(position.state)
            if position.start is not None:
                core.set_epoch(*position.start)
        self._core, self._shard = core, shard

    def _sharded(self) -> CoreLoader:
        """The core loader, made anew if a process group has changed our rank since it was made."""
        if self._detect() != self._shard:
            position = self._next()
            self.close()
            self._open(position)
            self._end_loop()
        return self._core

    def _next(self) -> _Position:
        """Where the next loop will start."""
        state = self._core.state_dict()
        if self._loop is not None and state["position"]:  # A loop was left part-way.
            return _Position(state, (state["epoch"] + 1, None))
        return _Position(state, self._start_batch)

    def _end_loop(self) -> None:
        if self._loop is not None:
            self._loop.stop()
        self._loop = None

    def _begin_loop(self) -> DeviceIterator:
        core = self._sharded()
        self._end_loop()
        if self._transfer is None:
            self._transfer = transfer_to(self._device or torch.device("cpu"), self._finish)
        self._start_batch = None
        self._loop = DeviceIterator(core, self._selection, self._transfer, self._device is not None)
        return self._loop


@dataclass(frozen=True)
class _Position:
    state: dict[str, Any]
    start: tuple[int, int | None] | None  # Arguments for `set_epoch`, which follow the state.


@dataclass
class _Iterator:
    """Making one changes nothing: ranks and the epoch are fixed at the first `next`."""

    loader: Loader
    loop: DeviceIterator | None = None

    def __iter__(self) -> _Iterator:
        return self

    def __next__(self) -> Any:
        if self.loop is None:
            self.loop = self.loader._begin_loop()
        return self.loop.next()


@dataclass(frozen=True)
class _Sampler:
    loader: Loader

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def __len__(self) -> int:
        """The most samples that a rank gets, as of a `DistributedSampler`."""
        return -(-len(self.loader.dataset) // self.loader._detect()[1])


def _last_batch(node: plan.Node) -> plan.Node | None:
    """The step that made the tree's rows into batches."""
    while node.spec.batched and node.children:
        if isinstance(node, plan.Batch) or not node.children[0].spec.batched:
            return node
        node = node.children[0]
    return None
