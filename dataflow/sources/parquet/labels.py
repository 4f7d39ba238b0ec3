"""The labels of a set of Parquet files, read without the rest of their rows."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.progress import tracked
from dataflow.sources.parquet.files import ParquetFiles, open_file
from dataflow.storage.files import concurrently, opening
from dataflow.storage.remote_file import RemoteFile


class StoredLabels(NamedTuple):
    numbers: Array  # For each row: its label if that is an integer, and else a hash of it.
    plain: bool  # Every number is the label itself.


def read_labels(files: ParquetFiles, name: str) -> StoredLabels:
    def read_file(file: int) -> list[StoredLabels]:
        with opening("the Parquet file", files.locations[file]), files.opened(file) as source:
            return list(_read_groups(source, files, file, name))

    numbers = range(len(files.locations))
    found = concurrently(read_file, numbers) if files.remote else map(read_file, numbers)
    groups = [
        group for file in tracked(found, "Reading labels", "file", len(numbers)) for group in file
    ]
    return StoredLabels(np.concatenate([g.numbers for g in groups]), all(g.plain for g in groups))


def _read_groups(source: Any, files: ParquetFiles, file: int, name: str) -> Iterator[StoredLabels]:
    import pyarrow as pa

    metadata = files.metadata(file)
    if isinstance(source, RemoteFile):
        source.expect(list(_byte_ranges(metadata, name)))
    opened = None if source is None else open_file(source, metadata)
    stored = name in metadata.schema.to_arrow_schema().names
    for group in range(metadata.num_row_groups):
        rows = metadata.row_group(group).num_rows
        cells = pa.nulls(rows)  # If they cannot be read, each row reports why when it is read.
        try:
            if not stored:
                cells = pa.repeat(files.partitions[name][file], rows)
            elif opened is not None and rows:
                read = opened.read_row_group(group, [name], use_threads=False).column(name)
                cells = read if len(read) == rows else cells
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None) is not None:
                raise
        if pa.types.is_integer(cells.type) and not cells.null_count:
            yield StoredLabels(np.asarray(cells).astype(np.int64), True)
        elif cells.null_count == rows:  # A damaged footer may declare very many.
            yield StoredLabels(np.broadcast_to(np.int64(zlib.crc32(b"None")), rows), not rows)
        else:
            hashes = (zlib.crc32(ascii(cell).encode()) for cell in cells.to_pylist())
            yield StoredLabels(np.fromiter(hashes, np.int64), not rows)


def _byte_ranges(metadata: Any, name: str) -> Iterator[tuple[int, int]]:
    """Where the column lies in each row group."""
    paths = (metadata.schema.column(leaf).path for leaf in range(metadata.num_columns))
    leaves = [leaf for leaf, path in enumerate(paths) if f"{path}.".startswith(f"{name}.")]
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, leaves if group.num_rows else ()):
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            yield start, start + chunk.total_compressed_size
