"""A Hugging Face dataset, read from its Arrow table so that its images stay encoded."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.rows import Row
from dataflow.errors import OpError
from dataflow.plan.reader import Request
from dataflow.plan.source import SourceReader
from dataflow.sources.common.packed_strings import digest
from dataflow.sources.parquet import columns as parquet_columns
from dataflow.storage import locations
from dataflow.storage.files import Storage, unreadable


def infer_table(rows: Any) -> parquet_columns.Table | None:
    """The columns of a Hugging Face dataset. None for anything else, or one with a transform."""
    kind = getattr(sys.modules.get("datasets"), "Dataset", None)
    if not (isinstance(kind, type) and hasattr(kind, "with_format") and isinstance(rows, kind)):
        return None
    dataset: Any = rows
    if dataset.format["type"] == "custom":
        return None
    shown = dataset.column_names if dataset.format["output_all_columns"] else None
    schemas = [("the dataset", dataset.features.arrow_schema)]
    columns = tuple(shown or dataset.format["columns"])
    return parquet_columns.describe(schemas, {}, columns, None, ())


def unwrap_image(value: Any) -> Any:
    """The file's bytes, if this is an `Image(decode=False)` that holds them."""
    is_image = type(value) is dict and value.keys() == {"bytes", "path"}
    return value["bytes"] if is_image and isinstance(value["bytes"], bytes) else value


class HuggingFaceReader(SourceReader):
    def __init__(self, dataset: Any, table: parquet_columns.Table) -> None:
        self.dataset = dataset.with_format("arrow")
        self.specs = dict(table.row)
        self.classes, self.label_column = table.classes, table.label
        self.storage = Storage()

    def __len__(self) -> int:
        return len(self.dataset)

    def identity(self) -> Any:
        labels = self._numbers(self.label_column or "", slice(None))
        return ["sequence", len(self), None if labels is None else digest(labels)]

    def column(self, request: Request, name: str) -> Array | None:
        return self._numbers(name, request.indices.tolist()) if len(request.indices) else None

    def _numbers(self, name: str, indices: slice | list[int]) -> Array | None:
        if name not in self.specs or self.specs[name].fixed_shape != ():
            return None
        cells = self.dataset.select_columns([name])[indices].column(name)
        return None if cells.null_count else np.asarray(cells, self.specs[name].dtype)

    def row(self, row: Row, request: Request) -> dict[str, Any]:
        stored, values = self.dataset[row.index], {}
        for name, spec in self.specs.items():
            if request.columns is not None and name not in request.columns:
                continue
            cell = stored.column(name)[0].as_py()
            if spec.kind == "array":
                cell = parquet_columns.number(name, cell, spec)
            elif cell is None and spec.role:
                raise OpError(f"the column {name!r} is empty", "filter such rows out first")
            elif spec.kind == "encoded" and isinstance(cell, dict):
                if spec.role == "image" and cell["path"]:
                    row.path = locations.public(cell["path"])
                cell = self._file(cell["path"]) if cell["bytes"] is None else cell["bytes"]
            values[name] = cell
        return values

    def _file(self, path: str) -> bytes:
        try:
            return self.storage.read(path)
        except OSError as error:
            raise unreadable(error) from error
