"""DataLoader: torch's loader, whose workers fetch with our kernels."""

from __future__ import annotations

import weakref
from typing import Any, TypeVar

from torch.utils.data import IterableDataset, IterDataPipe, MapDataPipe, dataloader

from dataflow.dataset import Dataset
from dataflow.errors import DataflowError, warn
from dataflow.host.memfd import has_memfd
from dataflow.kernels import native
from dataflow.ops.deferred import deferring_open
from dataflow.ops.foreign.drop_in import swaps_in
from dataflow.runtime.options import Options
from dataflow.runtime.seek_index import SharedSeekIndex
from dataflow.sources.from_sequence import FromSequence
from dataflow.torch.dataloader.comparison import Comparison, compare
from dataflow.torch.dataloader.explanation import explain
from dataflow.torch.dataloader.fetcher import Fetcher, WorkerStart
from dataflow.torch.dataloader.slots import Mappings
from dataflow.torch.dataloader.watch import Watch, Watched

Item = TypeVar("Item", covariant=True)

_STREAM_LENGTH = 1 << 20  # What the seek index has room for, where the length is not known.


class DataLoader(dataloader.DataLoader[Item]):
    """torch's `DataLoader`, with the same arguments and the same batches, but faster on images.

    The dataset's own code runs as it is written. Meanwhile `PIL.Image.open` gives images that
    decode only the pixels that are used, and the transforms that we know among the dataset's
    attributes are replaced by fused ones. Your dataset object keeps its own transforms.
    The JPEGs of torchvision's and timm's folders go straight to the fused transform.

    Args:
        dataset: Any map-style or iterable dataset.
        batch_size: The samples in a batch. None gives them one by one.
        shuffle: Whether each epoch has a new order.
        sampler: Gives the indices, in place of `shuffle`.
        batch_sampler: Gives the indices of a whole batch at a time.
        num_workers: How many processes fetch batches. 0 fetches them in the caller.
        collate_fn: Makes a batch from a list of the dataset's items.
        pin_memory: Whether to copy tensors to pinned memory.
        drop_last: Whether to leave out a last batch that is short.
        timeout: The most seconds to wait for a worker's batch. 0 sets no limit.
        worker_init_fn: Called with its number in each worker, before transforms are replaced.
        multiprocessing_context: How workers are started.
        generator: Draws the order and the workers' seeds, in place of torch's global generator.
        prefetch_factor: How many batches each worker makes ahead.
        persistent_workers: Whether workers, and their copies of the dataset, outlast an epoch.
        pin_memory_device: As in torch, which has deprecated it.
        in_order: Whether batches must arrive in the sampler's order.

    Example:
        >>> from torchvision import datasets, transforms as T
        >>> from dataflow.torch import DataLoader
        >>> recipe = T.Compose([T.RandomResizedCrop(32), T.ToTensor()])
        >>> images, labels = next(iter(DataLoader(datasets.ImageFolder("images", recipe), 8)))
        >>> images.shape
        torch.Size([8, 3, 32, 32])
    """

    __module__ = "dataflow.torch"  # The path that pickles hold.

    def explain(self) -> str:
        """Whether the dataset is known, which of its transforms are fused, and what runs as it is.

        Example:
            >>> from torchvision import datasets, transforms as T
            >>> from dataflow.torch import DataLoader
            >>> dataset = datasets.ImageFolder("images", T.Compose([T.Resize(32), T.ToTensor()]))
            >>> "dataset.transform" in DataLoader(dataset).explain()
            True
        """
        return explain(self, _why_left_to_torch(self))

    def compare(self, samples: int = 256) -> Comparison:
        """Run torch's loader and this one on the first samples, and print how they differ.

        The result has `speed_up`, and `difference`: the largest in any value that is not random,
        or None if all the images are. The global generators, the loader's and
        Albumentations' are left as they were.

        Args:
            samples: About how many samples to use. Each loader reads them three times.

        Example:
            >>> from torchvision import datasets, transforms as T
            >>> from dataflow.torch import DataLoader
            >>> recipe = T.Compose([T.CenterCrop(32), T.ToTensor()])
            >>> result = DataLoader(datasets.ImageFolder("images", recipe), 4).compare(8)
            On 8 samples, ...
            >>> result.difference
            0.0
        """
        result = compare(self, samples, _TorchLoader, DataLoader)
        print(result)
        return result

    def _get_iterator(self) -> Any:
        if isinstance(self.dataset, Dataset) and self.batch_size and self.dataset.spec.batched:
            warn(
                "This DataLoader makes batches of a pipeline's batches.\nTo fix: give the pipeline "
                "to dataflow.torch.Loader."
            )
        if _why_left_to_torch(self):
            native.warn_if_missing()
            return super()._get_iterator()
        if self not in _MEMORIES:
            _MEMORIES[self] = _Memory(self.dataset)
        if self.num_workers == 0:
            return _CallerIterator(self, _MEMORIES[self])
        self.check_worker_number_rationality()  # type: ignore[no-untyped-call, unused-ignore]
        return _WorkersIterator(self, _MEMORIES[self])


_TorchLoader = DataLoader.__mro__[1]  # The launcher rebinds its name.


def _why_left_to_torch(loader: DataLoader[Any]) -> str | None:
    if isinstance(loader.dataset, IterDataPipe | MapDataPipe):
        return "torch rewrites a DataPipe in each worker"
    if native.extension("resample") is None:
        return "Pillow is faster than dataflow without its C kernels"
    return None


class _Memory:
    """What a loader keeps from one epoch to the next."""

    def __init__(self, dataset: Any) -> None:
        # What these import is then there in every forked worker.
        deferring_open()
        has_transforms = bool(swaps_in(dataset).found)
        self.seeking = _seek_index(dataset)
        self.watch: Watch | None = Watch(has_transforms)

    def unwrap(self, fetched: Watched) -> Any:
        if fetched.warning and self.watch:
            warn(fetched.warning, stacklevel=4)
        self.watch = None
        return fetched.batch


# Not attributes, so that frameworks copy, pickle and rebuild the loader as they do torch's.
_MEMORIES: weakref.WeakKeyDictionary[DataLoader[Any], _Memory] = weakref.WeakKeyDictionary()


def _seek_index(dataset: Any) -> SharedSeekIndex | None:
    """Its pages are taken as entries arrive, so a dataset without JPEGs pays nothing for it."""
    try:
        # A stream may have to be read to learn its length.
        length = _STREAM_LENGTH if isinstance(dataset, IterableDataset) else len(dataset)
    except Exception:  # Any dataset may refuse, since torch does not ask.
        length = _STREAM_LENGTH
    try:
        # The index is made for a source. Ranks whose datasets are equally long share one.
        rows = FromSequence(range(length))
        return SharedSeekIndex.create(rows.node, Options()) if has_memfd() else None
    except DataflowError:
        return None


class _CallerIterator(dataloader._SingleProcessDataLoaderIter):
    def __init__(self, loader: DataLoader[Any], memory: _Memory) -> None:
        self._memory, swaps = memory, swaps_in(loader.dataset)
        with swaps:  # An iterable dataset may pick up its transform as it starts.
            super().__init__(loader)
        self._dataset_fetcher = Fetcher(self._dataset_fetcher, memory.seeking, memory.watch, swaps)

    def _next_data(self) -> Any:
        fetched = super()._next_data()  # type: ignore[no-untyped-call]
        return self._memory.unwrap(fetched) if type(fetched) is Watched else fetched


class _WorkersIterator(dataloader._MultiProcessingDataLoaderIter):
    def __init__(self, loader: DataLoader[Any], memory: _Memory) -> None:
        self._memory, self._mappings = memory, Mappings()
        watches = memory.watch is not None
        start = WorkerStart(loader.worker_init_fn, memory.seeking, watches, self._mappings.key)
        super().__init__(_WithWorkerStart(loader, start))

    def _shutdown_workers(self) -> None:
        try:
            super()._shutdown_workers()
        finally:
            self._mappings.close()

    def _next_data(self) -> Any:
        self._mappings.free_dropped()
        fetched = super()._next_data()  # type: ignore[no-untyped-call]
        return self._memory.unwrap(fetched) if type(fetched) is Watched else fetched


class _WithWorkerStart:
    """The loader as torch's iterator sees it. The loader itself keeps the user's function."""

    def __init__(self, loader: DataLoader[Any], start: WorkerStart) -> None:
        self._loader, self.worker_init_fn = loader, start

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)
