"""FromSequence: rows from anything with a length and an index."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import read_only, to_numpy
from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec, Spec
from dataflow.dataset import Dataset
from dataflow.errors import ArgumentError, ArgumentTypeError, OpError
from dataflow.ops.function import UserFunction
from dataflow.plan.reader import Reader, Request
from dataflow.plan.source import Source, SourceArgs, SourceReader
from dataflow.sources import hugging_face

_NOT_FOR_DICTS = "leave columns out, and use .select or .rename"


class FromSequence(Dataset):
    """Rows from anything that has `len` and `[i]`, such as a list or a map-style torch dataset.

    A dict gives the columns by name, a tuple becomes `image` and `label`, and anything else is the
    `image`. Give images as bytes where you can, since decoding is then fused with the crop that
    follows. The images of a Hugging Face dataset are left encoded for that reason.

    Args:
        rows: The sequence. Each worker gets a copy of it.
        workers: The most reads that may run at once, which limits the loader's pool. 0 sets
            no limit.
        columns: The names of the values in each tuple or list, in place of `image` and `label`.

    Example:
        >>> pixels = np.zeros((8, 8, 3), np.uint8)
        >>> df.FromSequence([(pixels, 3), (pixels, 5)]).batch(2)[0]["label"].tolist()
        [3, 5]
    """

    def __init__(
        self, rows: Any, workers: int = 0, *, columns: str | Sequence[str] | None = None
    ) -> None:
        sized = hasattr(rows, "__len__") and hasattr(rows, "__getitem__")
        if not sized or isinstance(rows, str | bytes):
            raise ArgumentTypeError(
                f"FromSequence needs rows with len and [i], not {type(rows).__name__}"
            )
        if columns is not None and hugging_face.infer_table(rows) is not None:
            raise ArgumentError("a Hugging Face dataset names its own columns", _NOT_FOR_DICTS)
        args = _SequenceArgs(rows, column_names("FromSequence", columns))
        super().__init__(Source(args, workers=workers))


def column_names(source: str, columns: Any) -> tuple[str, ...] | None:
    return None if columns is None else checks.names(f"{source}'s columns", columns)


def as_row(item: Any, columns: tuple[str, ...] | None) -> dict[str, Any]:
    """A user's item as a dict of columns. Arrays may be the user's, so they become read-only."""
    if columns is not None:
        item = _named(item, columns)
    elif isinstance(item, tuple) and hasattr(item, "_asdict"):
        item = item._asdict()
    elif isinstance(item, tuple):
        if not 1 <= len(item) <= 2:
            raise OpError(
                f"a row is a tuple of {len(item)} values",
                "name them with the source's columns=[...]",
            )
        item = dict(zip(("image", "label"), item, strict=False))
    elif not isinstance(item, Mapping):
        item = {"image": item}
    values = ((name, to_numpy(hugging_face.unwrap_image(value))) for name, value in item.items())
    return {name: read_only(v) if isinstance(v, np.ndarray) else v for name, v in values}


def _named(item: Any, columns: tuple[str, ...]) -> dict[str, Any]:
    if isinstance(item, Mapping):
        raise OpError("a row is a dict, which names its own columns", _NOT_FOR_DICTS)
    several = isinstance(item, tuple) or (isinstance(item, list) and len(columns) > 1)
    values = item if several else (item,)
    if len(values) != len(columns):
        raise OpError(
            f"the source's columns are {list(columns)}, but a row's length is {len(values)}",
            "give one name for each of a row's values",
        )
    return dict(zip(columns, values, strict=True))


@dataclass(frozen=True, eq=False)
class _SequenceArgs(SourceArgs):
    name = "FromSequence"
    runs_user_code = True
    rows: Any
    columns: tuple[str, ...] | None = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _SequenceArgs):
            return False
        return other.rows is self.rows and other.columns == self.columns

    def infer(self) -> RowSpec:
        if (table := hugging_face.infer_table(self.rows)) is not None:
            return table.row
        # Only plain containers are looked into: another `[i]` is user code, and may be slow.
        if not isinstance(self.rows, list | tuple | np.ndarray) or not len(self.rows):
            return RowSpec(open=True)
        try:
            first = as_row(self.rows[0], self.columns)
        except OpError:
            return RowSpec(open=True)
        return RowSpec({name: _guess(name, value) for name, value in first.items()})

    def open(self) -> Reader:
        if (table := hugging_face.infer_table(self.rows)) is not None:
            return hugging_face.HuggingFaceReader(self.rows, table)
        return _SequenceReader(self.rows, self.columns)


def _guess(name: str, value: Any) -> Spec:
    """A column's spec from its first value: the kind only, since other rows may differ in shape."""
    if isinstance(value, bytes):
        return Spec(role="image", kind="encoded") if name == "image" else Spec(kind="bytes")
    return Spec(role="image" if name == "image" else None)


class _SequenceReader(SourceReader):
    columns: tuple[str, ...] | None = None  # The first pickles hold readers without it.

    def __init__(self, rows: Any, columns: tuple[str, ...] | None) -> None:
        self.rows, self.columns = rows, columns
        self.length = len(rows)
        self.classes = getattr(rows, "classes", None)

    def __len__(self) -> int:
        return self.length

    def identity(self) -> Any:
        return ["sequence", self.length]

    @cached_property
    def _fetch(self) -> UserFunction:
        return UserFunction(self.rows.__getitem__)

    def row(self, row: Row, request: Request) -> dict[str, Any]:
        if isinstance(self.rows, list | tuple | np.ndarray):
            return as_row(self.rows[row.index], self.columns)
        # `call` seeds the global generators, which a torch dataset may use. No op has the id -1.
        return as_row(self._fetch.call(row, -1, row.index), self.columns)
