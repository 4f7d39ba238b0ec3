"""TarShards: tar files in the WebDataset convention, read where they lie."""

from __future__ import annotations

import io
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO, cast

import numpy as np

from dataflow import checks
from dataflow.dataset import Dataset
from dataflow.errors import DataflowWarning, PlanError
from dataflow.plan.blocks import Blocks
from dataflow.plan.reader import Reader, Request
from dataflow.plan.source import Origin, Source, SourceReader
from dataflow.sample import Sample
from dataflow.sources import locations, tar_index, tar_members
from dataflow.sources.block_memory import Row
from dataflow.sources.block_reader import BlockReader, Columns, changed
from dataflow.sources.locations import Location
from dataflow.sources.storage import Options, Storage, checked_options, concurrently, unreadable
from dataflow.sources.strings import Strings, digest
from dataflow.sources.tar_columns import KEY, TarColumns
from dataflow.spec import RowSpec

_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst")
_SLOW_TO_INDEX = 2 << 30
# A plain shard can be fetched in pieces. Many small ones mix better, and cost more requests.
_PIECES, _SMALLEST_PIECE, _LARGEST_PIECE = 256, 1 << 15, 2 << 20


class TarShards(Dataset):
    """`pattern` is a file, a folder, `train-{000..127}.tar`, a wildcard or a list, local or URLs.

    Neighbouring files that share a name up to its first dot are one sample, with a column for each
    extension. Images become `image`, and `cls` becomes `label`. `masks` names the extensions that
    hold segmentation masks.
    """

    def __init__(
        self,
        pattern: Location | Sequence[Location],
        masks: str | Sequence[str] | None = None,
        with_path: bool = False,
        workers: int = 0,
        storage_options: Options | None = None,
    ) -> None:
        origin = _TarOrigin(
            locations.checked_all("TarShards' pattern", pattern),
            None if masks is None else checks.names("TarShards' masks", masks),
            checks.flag("TarShards' with_path", with_path),
            checked_options(storage_options),
        )
        super().__init__(Source(origin, workers=workers))


@dataclass(frozen=True)
class _TarOrigin(Origin):
    name = "TarShards"
    pattern: str | tuple[str, ...]
    masks: tuple[str, ...] | None = None
    with_path: bool = False
    storage_options: Options | None = field(default=None, repr=False)

    @cached_property
    def _shards(self) -> _Shards:
        storage = Storage(self.storage_options)
        files = storage.find(self.pattern, _SUFFIXES)
        return _Shards(storage, files, self.masks or (), self.with_path)

    def infer(self) -> RowSpec:
        return self._shards.columns.row

    def open(self) -> Reader:
        shards = self._shards
        return _BlockTarReader(shards) if shards.stored else _SeekingTarReader(shards)

    @property
    def reader(self) -> Reader:
        """A new one for each tree, since the blocks that it keeps should go with their loader."""
        return self.open()


class _Shards:
    """Every shard's index, in flat arrays that workers share."""

    def __init__(
        self, storage: Storage, files: list[str], masks: tuple[str, ...], with_path: bool
    ) -> None:
        self.storage = storage
        self.distant = any(map(locations.is_url, files))
        self._locations = Strings(map(os.fsencode, files))
        self.sizes: list[int] = []
        self.codecs: list[str | None] = []
        kinds: Counter[str] = Counter()
        offsets, digests = [], []
        for index in _indexes(storage, files, 8 if self.distant else 2):
            self.sizes.append(index.size)
            self.codecs.append(index.codec)
            kinds.update(index.kinds)
            offsets.append(np.array(index.offsets, np.int64))
            digests.append(index.digest)
        name = locations.shown(files[0]) + " and the other shards" * (len(files) > 1)
        if not kinds:
            raise PlanError(f"there are no samples in {name}", "check the path")
        self.columns = TarColumns(kinds, masks, with_path, name)
        self.digest = digest(np.frombuffer("".join(digests).encode(), np.uint8))
        self._firsts = np.cumsum([0, *(len(own) - 1 for own in offsets)])
        self._offsets = np.concatenate(offsets)
        self.count = int(self._firsts[-1])
        self.stored = self._blocks(offsets) if self.distant or any(self.codecs) else None

    def _blocks(self, offsets: list[Any]) -> Blocks:
        total = sum(int(own[-1]) for own in offsets)
        piece = min(max(total // _PIECES, _SMALLEST_PIECE), _LARGEST_PIECE)
        counts, sizes = [], []
        for own, codec in zip(offsets, self.codecs, strict=True):
            starts = [0] if codec else np.unique(own[:-1] // piece, return_index=True)[1]
            cuts = np.unique([*starts, len(own) - 1])
            counts.append(np.diff(cuts))
            sizes.append(np.diff(own[cuts]))
        return Blocks.of_source(np.concatenate(counts), np.concatenate(sizes))

    def location(self, shard: int) -> str:
        return os.fsdecode(self._locations[shard])

    def find(self, first: int, count: int = 1) -> tuple[int, int, int]:
        """The shard that holds some neighbouring samples, and where in it they start and stop."""
        shard = int(self._firsts.searchsorted(first, "right")) - 1
        return shard, int(self._offsets[first + shard]), int(self._offsets[first + shard + count])

    def path(self, index: int) -> str:
        shard = self.find(index)[0]
        return f"{locations.public(self.location(shard))}, sample {index - self._firsts[shard]}"

    def samples(self, file: BinaryIO, start: int, stop: int, columns: Columns) -> Iterator[Row]:
        """The bytes of each sample's wanted files, and under `KEY` the name to call it by."""
        row: Row = {}
        key, seen = None, set[str]()
        for member in tar_members.members(file, start, stop):
            if member.key != key or member.extension in seen:
                if row:
                    yield row
                key, seen, row = member.key, set(), {KEY: os.fsdecode(member.key)}
            seen.add(member.extension)
            name = self.columns.names.get(member.extension)
            if name == "image":
                row[KEY] = f"{os.fsdecode(member.key)}.{member.extension}"
            if name in columns:
                row[name] = tar_members.read_exactly(file, member.size)
        if row:
            yield row

    def values(self, kept: Row, sample: Sample, columns: Columns) -> Row:
        shard = self.location(self.find(sample.index)[0])
        sample.path = f"{locations.public(shard)}/{kept[KEY]}"
        return self.columns.values(kept, sample.path, columns)


def _indexes(storage: Storage, files: list[str], threads: int) -> Iterator[tar_index.ShardIndex]:
    stats = list(concurrently(lambda file: tar_index.status(storage, file), files))
    unread = 0
    for file, stat in zip(files, stats, strict=True):
        kept = tar_index.cache_file(file, stat)
        slow = locations.is_url(file) or not file.endswith(".tar")
        unread += (stat.size or 0) if slow and not (kept and kept.exists()) else 0
    if unread > _SLOW_TO_INDEX:
        message = (
            f"Reading {unread / 2**30:,.0f} GiB of shards to count their samples. The result is "
            "kept under $XDG_CACHE_HOME or ~/.cache, so that later runs start at once."
        )
        warnings.warn(message, DataflowWarning, stacklevel=2)

    def index(number: int) -> tar_index.ShardIndex:
        file, stat = files[number], stats[number]
        return tar_index.remembered(file, stat) or tar_index.made(storage, file, stat)

    return concurrently(index, range(len(files)), threads)


class _SeekingTarReader(SourceReader):
    """Plain local shards, in which any sample is as near as a file of its own."""

    def __init__(self, shards: _Shards) -> None:
        self.shards = shards

    def __len__(self) -> int:
        return self.shards.count

    def identity(self) -> Any:
        return ["tar", self.shards.digest]

    def path(self, index: int) -> str:
        return self.shards.path(index)

    def row(self, sample: Sample, request: Request) -> Row:
        shards, wanted = self.shards, request.columns
        columns = tuple(name for name in shards.columns.row if wanted is None or name in wanted)
        shard, start, stop = shards.find(sample.index)
        try:
            with open(shards.location(shard), "rb", buffering=4096) as file:
                found = list(shards.samples(file, start, stop, columns))
        except OSError as error:
            raise unreadable(error) from error
        if len(found) != 1:
            raise changed()
        return shards.values(found[0], sample, columns)


class _BlockTarReader(BlockReader):
    def __init__(self, shards: _Shards) -> None:
        assert shards.stored is not None
        super().__init__(shards.stored, tuple(shards.columns.row), shards.distant)
        self.shards = shards

    def identity(self) -> Any:
        return ["tar", self.shards.digest]

    def path(self, index: int) -> str:
        return self.shards.path(index)

    def load(self, number: int, columns: Columns) -> Iterator[Row]:
        shards = self.shards
        first = int(self.stored.ends[number - 1]) if number else 0
        shard, start, stop = shards.find(first, int(self.stored.ends[number]) - first)
        location, codec = shards.location(shard), shards.codecs[shard]
        with shards.storage.open(location, shards.sizes[shard]) as file:
            if codec is None:
                file.seek(start)
                piece = io.BytesIO(tar_members.read_exactly(file, stop - start))
                yield from shards.samples(piece, 0, stop - start, columns)
                return
            with tar_index.unpacked(cast(BinaryIO, tar_index.buffer(file, location)), codec) as tar:
                yield from shards.samples(tar, start, stop, columns)

    def values(self, kept: Row, sample: Sample, columns: Columns) -> Row:
        return self.shards.values(kept, sample, columns)
