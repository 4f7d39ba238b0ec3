"""The footers of a set of Parquet files: their columns, and where their row groups are."""

from __future__ import annotations

import contextlib
import hashlib
import os
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

import numpy as np

from dataflow.errors import PlanError, printable
from dataflow.plan.order.blocks import Blocks
from dataflow.sources.common.packed_strings import Strings
from dataflow.storage import locations
from dataflow.storage.files import Storage, concurrently, opening

SUFFIXES = (".parquet", ".parq", ".pq")
_MARK = b"PAR1"


class _Footer(NamedTuple):
    size: int
    data: bytes
    schema: Any
    groups: list[tuple[int, int, int]]  # The number, rows and bytes of each that has rows.


class ParquetFiles:
    """Reads each footer once, and keeps it in memory that workers share."""

    def __init__(self, storage: Storage, patterns: str | tuple[str, ...]) -> None:
        found = storage.find(patterns, SUFFIXES)
        self.storage = storage
        self.remote = any(map(locations.is_url, found))
        footers = list(concurrently(lambda location: _footer(storage, location), found))
        filled = [(f, footer) for f, footer in zip(found, footers, strict=True) if footer.groups]
        if not filled:
            raise PlanError(f"{locations.shown(found[0])} has no rows", "check the path")
        self.schemas = [(locations.shown(file), footer.schema) for file, footer in filled]
        self.partitions = _partitions([file for file, _ in filled], patterns)
        self.locations = [file for file, _ in filled]
        self.public = list(map(locations.public, self.locations))
        self._footers = Strings(footer.data for _, footer in filled)
        self._sizes = np.array([footer.size for _, footer in filled])
        groups = [(n, *group) for n, (_, footer) in enumerate(filled) for group in footer.groups]
        self.files, self.groups, counts, sizes = np.array(groups, np.int64).T.copy()
        self.stored = Blocks.of_source(counts, sizes)
        firsts = (self.stored.ends - counts)[np.searchsorted(self.files, range(len(filled)))]
        self._firsts: list[int] = firsts.tolist()
        # A footer has each column's sizes, minimum and maximum, so almost any edit changes it.
        digest = hashlib.sha256(f"{self._footers.digest()}{self.partitions}".encode())
        self.digest = digest.hexdigest()

    def locate(self, index: int) -> tuple[int, int]:
        """The file that holds a row, and the row's number in it."""
        file = bisect_right(self._firsts, index) - 1
        return file, index - self._firsts[file]

    def metadata(self, file: int) -> Any:
        return _parse(self._footers[file])

    @contextlib.contextmanager
    def opened(self, file: int) -> Iterator[Any]:
        """The file for pyarrow to read, or None if it has changed since its footer was read."""
        import pyarrow as pa

        location, size = self.locations[file], int(self._sizes[file])
        if locations.is_url(location):
            yield self.storage.open(location, size)
            return
        with pa.OSFile(os.fsencode(location)) as source:
            footer = self._footers[file]
            start = size - len(footer)
            same = source.size() == size and source.read_at(len(footer), start) == footer
            yield source if same else None


def _parse(footer: bytes) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    return pq.read_metadata(pa.BufferReader(_MARK + footer))


def _footer(storage: Storage, location: str) -> _Footer:
    with (
        opening("the Parquet file", location),
        storage.open(location, storage.stat(location).size) as file,
    ):
        size, data = _tail(file, location)
    try:
        metadata = _parse(data)
        schema = metadata.schema.to_arrow_schema()
    except Exception as error:
        raise _not_parquet(location, f"its footer is damaged ({printable(error)})") from None
    listed = (metadata.row_group(number) for number in range(metadata.num_row_groups))
    groups = [
        (n, g.num_rows, max(1, g.total_byte_size)) for n, g in enumerate(listed) if g.num_rows
    ]
    return _Footer(size, data, schema, groups)


def _tail(file: BinaryIO, location: str) -> tuple[int, bytes]:
    """The file's size, and its last bytes: the footer, the footer's length and `PAR1`."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 8))
    end = file.read(8)
    length = int.from_bytes(end[:4], "little")
    if end[4:] != _MARK or length + 12 > size:
        file.seek(0)
        start = file.read(32)
        if start.startswith(b"version https://git-lfs"):
            raise _not_parquet(location, "it is a Git LFS pointer", "run git lfs pull")
        if start.startswith(_MARK):
            raise _not_parquet(location, "it is cut short")
        raise _not_parquet(location, "it is of another format, or encrypted", "check the path")
    file.seek(size - 8 - length)
    return size, file.read(length) + end


def _not_parquet(location: str, why: str, remedy: str = "copy or write it again") -> PlanError:
    return PlanError(f"{locations.shown(location)} cannot be read as Parquet: {why}", remedy)


def _partitions(files: list[str], patterns: str | tuple[str, ...]) -> dict[str, list[Any]]:
    """Each file's value of the columns that are stored as folders, as in `label=3/part.parquet`."""
    given = [patterns] if isinstance(patterns, str) else patterns
    fixed = set.intersection(*({*locations.public(pattern).split("/")} for pattern in given))
    found = []
    for file in files:
        path = locations.public(file)
        folders = (unquote(path) if locations.is_http(file) else path).split("/")[:-1]
        pairs = (
            folder.split("=", 1) for folder in folders if "=" in folder and folder not in fixed
        )
        found.append({name: unquote(value) for name, value in pairs})
    columns: dict[str, list[Any]] = {}
    for name in [name for name in found[0] if all(name in values for values in found)]:
        texts = [values[name] for values in found]
        whole = all(
            t.removeprefix("-").isdecimal() and str(int(t)) == t and len(t) < 19 for t in texts
        )
        columns[name] = [np.int64(text) for text in texts] if whole else texts
    return columns
