"""FromTable: a data frame, or other columns in memory, with a row for each image."""

from __future__ import annotations

import os
import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import to_numpy
from dataflow.core.display import describe_arguments
from dataflow.core.spec import RowSpec
from dataflow.dataset import Dataset
from dataflow.errors import ArgumentError, ArgumentTypeError
from dataflow.ops.arguments import checked, optional
from dataflow.plan.source import SourceArgs
from dataflow.sources.common import classes as class_lists
from dataflow.sources.common.cell_words import LABEL
from dataflow.sources.common.file_kinds import FileKind
from dataflow.sources.common.file_source import file_source
from dataflow.sources.parquet.columns import class_names
from dataflow.sources.table import reader as tables
from dataflow.sources.table.cells import Cells, Table, flattened, is_arrow, plain_cell, values
from dataflow.sources.table.columns import as_vectors
from dataflow.sources.table.paths import check_path
from dataflow.storage import locations
from dataflow.storage.files import Options, Storage
from dataflow.storage.locations import Location
from dataflow.storage.text_encoding import check_encoding

_NAME = "FromTable's table"


class FromTable(Dataset):
    """Images that are listed in a table in memory, one a row, in the table's order.

    The columns are `image`, the file's bytes, `label`, and the table's further ones. Labels are
    read as in `Manifest`. Messages count rows from 0, whatever the table's index is.

    Args:
        table: A pandas or Polars `DataFrame`, an Arrow table, or a dict of columns.
        path: The name of its column of image paths, or a template that its columns fill in,
            such as "{id}.jpg".
        label: The name of its column of labels, in which a cell may hold a list. Several names
            are columns of 0 and 1, one for each class. None reads no labels.
        root: The folder that relative paths start at. None is the working directory.
        classes: What numbers the classes, as in `ImageFolder`. None keeps labels that are plain
            numbers, and numbers any others in sorted order. A Hugging Face `ClassLabel` brings
            its own names.
        separator: The text between several labels in one cell, such as ";". None splits no cell.
        columns: The further columns to keep. None keeps all.
        files: Further columns of paths, each with the kind of its files: "image" and "mask" move
            with the image, and "text", "json", "npy" and "bytes" give the file's content.
        with_path: Whether to add the column `path`, with each image's location.
        workers: The most reads that may run at once, which limits the loader's pool. 0 sets
            no limit.
        storage_options: Options for fsspec, such as credentials, where a location is a URL.
        encoding: The encoding of a `classes` file and of text `files`, such as "gbk".
            None detects UTF-8, UTF-16 and UTF-32, or else warns and assumes Windows-1252.

    Example:
        >>> table = {"id": [0, 1], "label": ["dog", "cat"], "weight": [21.5, 4.2]}
        >>> pets = df.FromTable(table, path="{label}/{id}.jpg", root="images")
        >>> pets.classes, int(pets[0]["label"]), float(pets[0]["weight"])
        (['cat', 'dog'], 1, 21.5)
    """

    def __init__(
        self,
        table: Mapping[str, Sequence[Any] | np.ndarray[Any, Any]] | Any,
        path: str = "path",
        label: str | Sequence[str] | None = "label",
        root: Location | None = None,
        classes: class_lists.Classes | None = None,
        separator: str | None = None,
        columns: Sequence[str] | None = None,
        files: Mapping[str, FileKind] | None = None,
        with_path: bool = False,
        workers: int = 0,
        storage_options: Options | None = None,
        encoding: str | None = None,
    ) -> None:
        root = os.getcwd() if root is None else root
        table, classes = _with_class_names(table, label, classes)
        super().__init__(file_source(_TableArgs, locals()))


class _Columns(Mapping[str, Any]):
    """A table's cells. A config is written from it as from a dict of lists and arrays."""

    def __init__(self, cells: dict[str, Cells]) -> None:
        self.cells = cells

    def __reduce__(self) -> tuple[Any, ...]:
        # As bytes, which a cache's key can look into, and without the name of this private class.
        return pickle.loads, (cloudpickle.dumps(self.cells),)

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[str]:
        return iter(self.cells)

    def __getitem__(self, name: str) -> Any:
        cells = self.cells[name]
        if is_arrow(cells, "fixed_size_list") and (vectors := as_vectors(cells)) is not None:
            return vectors
        if is_arrow(cells, "integer", "floating") and not is_arrow(cells, "int64", "float64"):
            return cells.to_numpy(zero_copy_only=False)
        return [None if isinstance(c, float) and c != c else c for c in values(cells)]


def _with_class_names(table: Any, label: Any, classes: Any) -> tuple[Any, Any]:
    """The arguments, with the names of a Hugging Face `ClassLabel` where a config keeps them."""
    kind = type(table)
    schema = table.schema if hasattr(kind, "schema") and hasattr(kind, "num_rows") else None
    if hasattr(kind, "with_format") and hasattr(kind, "__len__"):
        schema = table.features.arrow_schema
    if schema is None or not isinstance(label, str):
        return table, classes
    column = Table(_NAME, dict.fromkeys(schema.names)).find(label)
    if column is None or (names := class_names(schema, column)) is None:
        return table, classes
    given = class_lists.checked(classes)
    if given is None or given == tuple(names):
        classes = names
        if not any(map(LABEL.fullmatch, names)) or names == [*map(str, range(len(names)))]:
            return table, classes
    elif not isinstance(given, str) and set(names).isdisjoint(given):
        return table, classes  # New names for the same numbers.

    def named(cell: Any) -> Any:
        if isinstance(cell, list):
            return list(map(named, cell))
        return names[cell] if isinstance(cell, int) and 0 <= cell < len(names) else cell

    # The numbers would be taken for names, or for places among classes of another order.
    cells = _check_table(_NAME, table).cells
    return _Columns({**cells, column: list(map(named, values(cells[column])))}), classes


def _check_table(what: str, table: Any) -> _Columns:
    if isinstance(table, _Columns):
        return table
    named = [(str(name), column) for name, column in _named_columns(what, table)]
    if twice := [name for name, count in Counter(n for n, _ in named).items() if count > 1]:
        raise ArgumentError(f"{what} has two columns named {twice[0]!r}", "rename one of them")
    cells = {name: _as_cells(f"the column {name!r} of {what}", column) for name, column in named}
    lengths = {name: len(column) for name, column in cells.items()}
    if len(set(lengths.values())) > 1:
        raise ArgumentError(f"{what} needs columns of one length, but has {lengths}")
    if not any(lengths.values()):
        raise ArgumentError(f"{what} has no rows", "give a row for each image")
    return _Columns(cells)


def _named_columns(what: str, table: Any) -> Iterable[tuple[Any, Any]]:
    import pyarrow as pa

    if isinstance(table, Mapping):
        return table.items()
    kind = type(table)  # A data frame's own attributes include its columns.
    if hasattr(kind, "iloc") and hasattr(kind, "columns"):
        # Column by column, since pandas allows mixed types in one, which Arrow would refuse.
        levels = [name for name in table.index.names if name is not None and name not in table]
        return [*((name, table.index.get_level_values(name)) for name in levels), *table.items()]
    if hasattr(kind, "to_arrow"):
        table = table.to_arrow()
    elif hasattr(kind, "with_format") and hasattr(kind, "__len__"):  # Hugging Face's.
        table = table.with_format("arrow")[:]
    elif hasattr(kind, "__arrow_c_stream__") and not hasattr(kind, "iloc"):
        table = table if isinstance(table, pa.Table) else pa.table(table)
    if isinstance(table, pa.Table | pa.RecordBatch):
        return zip(table.schema.names, table.columns, strict=True)
    remedy = "pass a pandas or Polars DataFrame, an Arrow table, or a dict of columns"
    if isinstance(table, str | os.PathLike):
        remedy = "read a table's file with Manifest"
    elif hasattr(kind, "collect"):
        remedy = "call its collect() first"
    raise ArgumentTypeError(f"{what} must be a table, not {kind.__name__}", remedy)


def _as_cells(what: str, column: Any) -> Cells:
    import pyarrow as pa

    if hasattr(column, "detach"):
        column = to_numpy(column)
    if hasattr(type(column), "to_arrow"):
        column = column.to_arrow()
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return flattened(column)
    if isinstance(column, str | bytes | Mapping | set) or not np.iterable(column):
        raise ArgumentTypeError(f"{what} must be a list or an array, not {type(column).__name__}")
    if isinstance(column, np.ndarray) and column.ndim == 2 and column.dtype.kind in "biuf":
        return pa.FixedSizeListArray.from_arrays(column.flatten(), column.shape[1])
    if isinstance(column, np.ndarray):
        column = column.copy()  # Arrow would share memory that the user may write to.
    elif not hasattr(column, "dtype"):
        column = list(column)
    try:
        cells = flattened(pa.array(column, from_pandas=True))
        # Arrow gives every dict the keys of all the others, and makes bytes of text beside bytes.
        if "struct<" not in str(cells.type) and not is_arrow(cells, "binary"):
            return cells
    except (pa.ArrowException, ValueError, TypeError, OverflowError):
        pass
    return list(map(plain_cell, column))


@dataclass(frozen=True, eq=False)
class _TableArgs(SourceArgs):
    name = "FromTable"
    table: _Columns = checked(_check_table)
    path: str = checked(check_path, default="path")
    label: str | tuple[str, ...] | None = checked(tables.check_label, default="label")
    root: str = checked(locations.checked, default=".")
    classes: class_lists.Checked | None = None
    separator: str | None = checked(tables.check_separator, default=None)
    columns: tuple[str, ...] | None = checked(tables.check_columns, default=None)
    files: Mapping[str, str] | None = checked(tables.check_files, default=None)
    with_path: bool = checked(checks.flag, default=False)
    storage_options: Options | None = field(default=None, repr=False)
    encoding: str | None = checked(optional(check_encoding), default=None)

    def __eq__(self, other: object) -> bool:
        return self is other

    def describe(self) -> str:
        rows = len(next(iter(self.table.cells.values())))
        return f"FromTable(<{rows:,} rows>, {describe_arguments(self, skip=['table'])})"

    def infer(self) -> RowSpec:
        assert isinstance(self.reader, tables.TableReader)
        return self.reader.spec

    def open(self) -> tables.TableReader:
        table = Table(_NAME, self.table.cells)
        return tables.TableReader(self, table, Storage(self.storage_options), _NAME, self.root)
