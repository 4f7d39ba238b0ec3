"""Shards whose counts are given. They need no index, and each is opened when its turn comes."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
import statistics
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from dataflow.core.progress import tracked
from dataflow.core.rows import Row
from dataflow.errors import OpError, PlanError
from dataflow.plan.order.blocks import Blocks
from dataflow.plan.recovery import SharedFailure
from dataflow.sources.blocks.memory import BlockMemory, BlockRow
from dataflow.sources.blocks.reader import BlockReader, Columns
from dataflow.sources.common.packed_strings import Strings
from dataflow.sources.tar.columns import TarColumns
from dataflow.sources.tar.index import open_shard
from dataflow.sources.tar.members import RECORD, CutShort, Member, cut_short, read_data
from dataflow.sources.tar.samples import Sample, samples
from dataflow.storage import locations
from dataflow.storage.failures import StoreDown
from dataflow.storage.files import Storage, opening, unreadable

# The start of one shard gives the columns and the size of a sample.
_SAMPLES_SEEN, _BYTES_SEEN, _SHARDS_TRIED = 128, 16 << 20, 16
_FIRST_BUFFER, _BUFFER = 1 << 18, 16 << 20
_NAME = "/"  # Where a kept row has the name of its image. No extension has a slash.
_SKIP = "or pass on_error='skip' to the loader"


class CountedShards:
    """The shards that have samples, their counts, and the columns that the first one shows."""

    def __init__(
        self,
        storage: Storage,
        files: list[str],
        counts: list[int],
        masks: tuple[str, ...],
        with_path: bool,
        encoding: str | None,
    ) -> None:
        if not any(counts):
            raise PlanError("every shard has a count of 0", "check counts")
        files = [file for file, count in zip(files, counts, strict=True) if count]
        self.storage, self.remote = storage, any(map(locations.is_url, files))
        self.counts = np.array([count for count in counts if count], np.int64)
        self._files = Strings(map(os.fsencode, files))
        listed = json.dumps([[*map(locations.name, files)], self.counts.tolist()])
        self.digest = hashlib.sha256(listed.encode()).hexdigest()
        few = min(_SAMPLES_SEEN, max(4, sum(counts) // 32))  # They are downloaded twice.
        shard, first = _first_samples(storage, files, few if self.remote else _SAMPLES_SEEN)
        kinds = Counter("/".join(sample.members) for sample in first)
        named = [(os.fsdecode(sample.key), list(sample.members)) for sample in first]
        self.columns = TarColumns(kinds, named, masks, with_path, shard, encoding)
        # A shuffle's order depends on it. Rounded, it stays when another shard has to give it.
        self.sample_size = 1 << round(math.log2(statistics.fmean(map(_size, first[:few]))))

    def file(self, shard: int) -> str:
        return os.fsdecode(self._files[shard])


def _size(sample: Sample) -> int:
    return sum(RECORD + member.size for member in sample.members.values())


def _first_samples(storage: Storage, files: list[str], most: int) -> tuple[str, list[Sample]]:
    """The name of the first shard that has any samples, and up to `most` of them.

    Only a lasting fault leads on to the next shard, so that all ranks see the same one.
    """
    failure = None
    for file in tracked(files[:_SHARDS_TRIED], "Finding the columns", "shard"):
        first: list[Sample] = []
        with opening("the shard", file):
            try:
                first.extend(_start_of(storage, file, most))
            except (FileNotFoundError, OpError) as error:
                failure = failure or (file, getattr(error, "strerror", None) or error.args[0])
        if first:
            return locations.shown(file), first
    if failure is None:
        return locations.shown(files[0]), []
    tried = min(len(files), _SHARDS_TRIED)
    raise PlanError(
        f"the shard {locations.shown(failure[0])} cannot be read: {failure[1]}"
        + f". None of the first {tried} shards gives a sample" * (tried > 1),
        "check the pattern",
    )


def _start_of(storage: Storage, file: str, most: int) -> Iterator[Sample]:
    size = 0
    with contextlib.closing(_read(storage, file, _FIRST_BUFFER, lambda _: False)) as found:
        for number, sample in enumerate((sample for sample in found if sample.whole), 1):
            yield sample
            size += _size(sample)
            if number == most or size > _BYTES_SEEN:
                return


def _read(
    storage: Storage, file: str, buffer: int, wanted: Callable[[str], bool]
) -> Generator[Sample, None, None]:
    """A shard's samples, with the data of the `wanted` extensions. Raises `OSError`, `OpError`."""
    codec = None
    try:
        with open_shard(storage, file, storage.stat(file).size, buffer) as (tar, size, codec):

            def read(member: Member) -> bytes | None:
                if codec is None and member.start + member.size > size:
                    raise cut_short()
                return read_data(tar, member.size) if wanted(member.extension) else None

            yield from samples(tar, read)
    except OpError as error:
        if codec is None or isinstance(error, CutShort):
            raise
        raise _Garbled(error.reason, error.remedy) from None


class _Garbled(OpError):
    """A compressed shard is damaged. What it gave before may be wrong too."""


class CountedReader(BlockReader):
    """Each shard is a block: the samples that it turns out to have, and then its `_outcome`."""

    rows_are_known = False
    replace_nearby = True

    def __init__(self, shards: CountedShards) -> None:
        stored = Blocks.of_source(shards.counts, shards.counts * shards.sample_size)
        super().__init__(stored, tuple(shards.columns.row), shards.remote)
        self.shards = shards

    def identity(self) -> Any:
        return ["counted tar", self.shards.digest]

    def file_versions(self, remote: bool) -> Iterator[str]:
        files = map(self.shards.file, range(len(self.stored)))
        return self.shards.storage.file_versions(files, remote)

    def path(self, index: int) -> str:
        """A sample's own name is known only once its shard has been read."""
        return self._name(int(np.searchsorted(self.stored.ends, index, "right")))

    def _name(self, shard: int) -> str:
        return locations.public(self.shards.file(shard))

    def load(self, number: int, columns: Columns) -> Iterator[BlockRow]:
        layout, count = self.shards.columns, int(self.shards.counts[number])
        found, failure = 0, None

        def wanted(extension: str) -> bool:
            return found < count and layout.may_hold(extension, columns)

        try:
            for sample in _read(self.shards.storage, self.shards.file(number), _BUFFER, wanted):
                names = layout.names_in(tuple(sample.members))
                if not (sample.whole or layout.is_complete(names)):
                    continue
                if found < count:
                    kept: BlockRow = {n: sample.data[e] for n, e in names.items() if n in columns}
                    suffix = f".{names['image']}" if "image" in names else ""
                    yield {**kept, _NAME: os.fsdecode(sample.key) + suffix}
                found += 1
        except OpError as error:
            failure = error
            found *= not isinstance(error, _Garbled)
        except StoreDown:
            raise
        except OSError as error:  # It is not kept as the outcome, since it may pass.
            raise SharedFailure(
                f"{unreadable(error).reason}, so its {count:,} samples fail",
                f"restore the shard, {_SKIP}",
            ) from None
        yield {_NAME: _outcome(found, count, failure)}

    def fill(self, row: Row, memory: BlockMemory, number: int, columns: Columns) -> None:
        rows = self.stored.rows_of(number)
        sound, fault = memory.row(number, -1)[_NAME]
        if row.index - rows.start >= sound:
            raise SharedFailure(*fault)
        if fault is not None and row.index == rows[-1]:
            # No row stands for what is beyond the count, so the last one tells of it.
            row.fail("read", SharedFailure(*fault))
            if row.context.faults.on_error == "raise":
                return
            assert row.error is not None
            row.context.faults.handled.append(row.error)
            row.error = None
        super().fill(row, memory, number, columns)

    def values(self, kept: BlockRow, row: Row, columns: Columns) -> BlockRow:
        row.path = f"{row.path}/{kept[_NAME]}"
        return self.shards.columns.values(kept, row.path, columns)


def _outcome(found: int, count: int, failure: OpError | None) -> tuple[int, tuple[str, str] | None]:
    """How many samples can be delivered, and the reason and the remedy of any fault."""
    if failure is not None:
        lost = f", so {count - found:,} of its {count:,} samples fail" * (found < count)
        fault = f"{failure.reason}{lost}", f"{failure.remedy}, {_SKIP}"
    elif found != count:
        result = f"{abs(count - found):,} " + ("fail" if found < count else "are never read")
        fault = (
            f"it has {found:,} samples, but counts says {count:,}, so {result}",
            f"correct its count, {_SKIP}",
        )
    else:
        return count, None
    return min(found, count), fault
