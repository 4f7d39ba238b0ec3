"""Manifest: a CSV, TSV or JSON Lines file with a row for each image."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.rows import Row
from dataflow.core.spec import ENCODED_IMAGE, RowSpec, Spec, no_such_column
from dataflow.dataset import Dataset
from dataflow.errors import ArgumentError, ArgumentTypeError, PlanError
from dataflow.ops.arguments import checked, optional
from dataflow.plan.reader import Request
from dataflow.plan.source import SourceArgs
from dataflow.sources.common import classes as class_lists
from dataflow.sources.common.file_source import file_source
from dataflow.sources.common.listed_files import ListedFilesReader, normalize_path
from dataflow.sources.common.packed_strings import Strings
from dataflow.sources.manifest.columns import Cells, Column, Fault, Labels, csv_column, json_column
from dataflow.sources.manifest.parse import TableText, key
from dataflow.storage import locations
from dataflow.storage.files import Options, Storage
from dataflow.storage.locations import Location
from dataflow.storage.text_encoding import check_encoding

_MARKS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}


class Manifest(Dataset):
    """Images that are listed in a CSV, TSV or JSON Lines file, one a row.

    The columns are `image`, the file's bytes, `label`, and the manifest's further ones. `label` is
    an int64 or, where rows have several labels, a float32 vector of zeros and ones.

    Args:
        file: The manifest, as a path or a URL. Its format is told from its content.
        root: The folder that relative paths start at. None is the manifest's own folder.
        path: The name of the manifest's column of image paths.
        label: The name of its column of labels, in which a cell may hold a list. Several names
            are columns of 0 and 1, one for each class. None reads no labels.
        classes: What numbers the classes, as in `ImageFolder`. None keeps labels that are plain
            numbers, and numbers any others in sorted order.
        separator: The text between several labels in one cell, such as ";". None splits no cell.
        columns: The further columns to keep. None keeps all, with their names in lower case.
        with_path: Whether to add the column `path`, with each image's location.
        workers: The most reads that may run at once, which limits the loader's pool. 0 sets
            no limit.
        storage_options: Options for fsspec, such as credentials, where a location is a URL.
        encoding: The encoding of the manifest and of a `classes` file, such as "gbk".
            None detects UTF-8, UTF-16 and UTF-32, or else warns and assumes Windows-1252.

    Example:
        >>> with open("list.csv", "w") as file:
        ...     print("file,species,weight", file=file)
        ...     print("images/dog/0.jpg,dog,21.5", file=file)
        ...     print("images/cat/0.jpg,cat,4.2", file=file)
        >>> pets = df.Manifest("list.csv", path="file", label="species")
        >>> pets.classes, int(pets[0]["label"]), float(pets[0]["weight"])
        (['cat', 'dog'], 1, 21.5)
    """

    def __init__(
        self,
        file: Location,
        root: Location | None = None,
        path: str = "path",
        label: str | Sequence[str] | None = "label",
        classes: class_lists.Classes | None = None,
        separator: str | None = None,
        columns: Sequence[str] | None = None,
        with_path: bool = False,
        workers: int = 0,
        storage_options: Options | None = None,
        encoding: str | None = None,
    ) -> None:
        if not isinstance(path, str) or not key(path):
            raise ArgumentTypeError(f"Manifest's path must be a column's name, not {path!r}")
        if separator is not None and not (isinstance(separator, str) and separator):
            raise ArgumentError(f"Manifest's separator must be text such as '|', not {separator!r}")
        if not isinstance(label, str | None):
            label = checks.names("Manifest's label", label)
        if columns is not None:
            columns = () if columns in ((), []) else checks.names("Manifest's columns", columns)
        super().__init__(file_source(_ManifestArgs, locals()))


@dataclass(frozen=True)
class _ManifestArgs(SourceArgs):
    name = "Manifest"
    file: str = checked(locations.checked)
    root: str | None = checked(optional(locations.checked), default=None)
    path: str = "path"
    label: str | tuple[str, ...] | None = "label"
    classes: class_lists.Checked | None = None
    separator: str | None = None
    columns: tuple[str, ...] | None = None
    with_path: bool = checked(checks.flag, default=False)
    storage_options: Options | None = field(default=None, repr=False)
    encoding: str | None = checked(optional(check_encoding), default=None)

    def infer(self) -> RowSpec:
        assert isinstance(self.reader, _ManifestReader)
        return self.reader.spec

    def open(self) -> _ManifestReader:
        storage = Storage(self.storage_options)
        labelling = [self.label] if isinstance(self.label, str) else list(self.label or ())
        data = storage.read_needed("the manifest", self.file)
        table = TableText(locations.shown(self.file), data, [self.path, *labelling], self.encoding)
        del data
        lines, cells = _read_cells(table)

        def fault(index: int, reason: str, remedy: str) -> PlanError:
            return table.error(lines[index], reason, remedy)

        paths = cells[key(self.path)]
        root, urls = self.root or locations.parent(self.file), any("://" in p for p in paths)
        reader = _ManifestReader(storage, self.file, root, Strings(_paths(paths, fault)), urls)
        reader.lines, reader.with_path, reader.columns = lines, self.with_path, {}
        if self.label is not None:
            reader.labels = self._labels(storage, cells, fault)
            reader.classes = reader.labels.classes
        further = [name for name in cells if name not in table.needed]
        for name in further if self.columns is None else self.columns:
            if key(name) not in cells:
                reason, remedy = no_such_column(name, further)
                raise PlanError(f"{table.file}: {reason}", remedy)
            if name in reader.spec:
                raise PlanError(
                    f"{table.file} has a further column {name!r}, and Manifest makes its own",
                    "list the further columns that you want as `columns`",
                )
            reader.columns[name] = (
                json_column(cells[key(name)])
                if table.is_json
                else csv_column(name, cells[key(name)], table.has_decimal_commas, fault)
            )
        reader.check_root("give the folder that the paths start at as Manifest's root")
        return reader

    def _labels(self, storage: Storage, cells: dict[str, Cells], fault: Fault) -> Labels:
        label = self.label or ()
        classes = self.classes if self.classes is not None or isinstance(label, str) else label
        numbers = class_lists.labels_by_name(classes, storage, self.encoding)
        if isinstance(label, str):
            return Labels(iter(cells[key(label)]), self.separator, numbers, fault)
        return Labels(_marked_classes(label, cells, fault), self.separator, numbers, fault)


def _read_cells(table: TableText) -> tuple[Array, dict[str, Cells]]:
    """Each row's line, and each column's cells."""
    lines = array("i")
    cells: dict[str, Cells] = defaultdict(Cells)
    for chunk in table.chunks():
        for name in {**cells, **chunk.columns}:
            cells[name].add([None] * (len(lines) - cells[name].length))
            cells[name].add(chunk.columns.get(name) or [None] * len(chunk.lines))
        lines.extend(chunk.lines)
    if not lines:
        raise PlanError(f"{table.file} has no rows", "write a row for each image")
    return np.frombuffer(lines, np.int32), dict(cells)


def _paths(cells: Cells, fault: Fault) -> Iterator[bytes]:
    for index, cell in enumerate(cells):
        if not isinstance(cell, str) or not cell.strip() or "\n" in cell or "\0" in cell:
            reason = f"{str(cell)[:80]!r} is not a path" if cell else "the path is empty"
            raise fault(index, reason, "name the image's file, or remove the row")
        yield normalize_path(cell.strip())


def _marked_classes(
    names: Sequence[str], cells: dict[str, Cells], fault: Fault
) -> Iterator[list[str]]:
    """For each row, those of the columns `names` that hold a 1."""
    for index, written in enumerate(zip(*(cells[key(name)] for name in names), strict=True)):
        marks = [_MARKS.get("" if cell is None else str(cell).lower()) for cell in written]
        if None in marks:
            wrong = marks.index(None)
            raise fault(index, f"{names[wrong]!r} is {written[wrong]!r}", "write 0 or 1 there")
        yield [name for name, mark in zip(names, marks, strict=True) if mark]


class _ManifestReader(ListedFilesReader):
    lines: Array  # The line of the manifest that each row starts on.
    labels: Labels | None = None
    columns: dict[str, Column]  # The further ones.
    with_path: bool

    @property
    def spec(self) -> RowSpec:
        label = {} if self.labels is None else {"label": self.labels.spec}
        further = {name: column.spec for name, column in self.columns.items()}
        path = {"path": Spec(kind="text")} if self.with_path else {}
        return RowSpec({"image": ENCODED_IMAGE, **label, **further, **path})

    def position(self, index: int) -> str:
        return f"line {self.lines[index]}"

    def identity(self) -> Any:
        return ["manifest", self.paths.digest(), self.labels and self.labels.digest()]

    def column(self, request: Request, name: str) -> Array | None:
        if name == "label" and self.labels is not None and not self.labels.several:
            labels: Array = self.labels.single(request.indices)
            return labels
        if name not in self.columns:
            return None
        column = self.columns[name]
        if isinstance(column.values, Strings):
            return np.fromiter((column[index] for index in request.indices.tolist()), object)
        return column.values[request.indices]

    def row(self, row: Row, request: Request) -> dict[str, Any]:
        index, wanted = row.index, request.columns
        values = self.read_image(index, wanted)
        if self.labels is not None:
            values["label"] = self.labels[index]
        for name, column in self.columns.items():
            if wanted is None or name in wanted:
                values[name] = column[index]
        if self.with_path:
            values["path"] = row.path
        return values
