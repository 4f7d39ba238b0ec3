"""Table: named columns of cells, as a manifest's file or a data frame gives them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from dataflow.core.arrays import Array, to_numpy
from dataflow.errors import PlanError, printable
from dataflow.sources.common.packed_strings import Strings

# An Arrow array or, where the cells have no one type, any Python values that can be looped over.
Cells: TypeAlias = Any

_CELLS_AT_ONCE = 1 << 14
# What `str.strip` removes.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))


def key(name: str) -> str:
    """A column's name in lower case, without the spaces around it."""
    return name.replace("\ufeff", "").strip().lower()


@dataclass
class Table:
    name: str  # What messages call it.
    columns: Mapping[str, Cells]
    lines: Array | None = None  # The line that each row starts on, if the table is a file.
    untyped: bool = False  # Every cell is text, which may spell a number.
    decimal_commas: bool = False  # Such a number may have one.

    def find(self, name: str) -> str | None:
        """The table's own spelling of a column's name."""
        return name if name in self.columns else self._by_key.get(key(name))

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {key(name): name for name in reversed(list(self.columns))}

    def cells(self, name: str, remedy: str) -> Cells:
        if (found := self.find(name)) is None:
            raise PlanError(f"{self.name}: {lacks(name, list(self.columns))}", remedy)
        return self.columns[found]

    def error(self, index: int, reason: str, remedy: str) -> PlanError:
        return PlanError(f"{self.where(index)}: {reason}", remedy)

    def where(self, index: int) -> str:
        return f"{self.name}, {position(self.lines, index)}"


def position(lines: Array | None, index: int) -> str:
    return f"row {index}" if lines is None else f"line {lines[index]}"


def lacks(name: str, present: list[str]) -> str:
    listed = printable(", ".join(map(repr, present[:20])))[:400]
    return f"there is no column {name!r} among {listed}"


def is_arrow(cells: Cells, *kinds: str) -> bool:
    """Whether the cells are an Arrow array: of one of `kinds`, such as "integer", if any."""
    pa = sys.modules.get("pyarrow")
    if pa is None or not isinstance(cells, pa.Array):
        return False
    return not kinds or any(getattr(pa.types, f"is_{kind}")(cells.type) for kind in kinds)


def values(cells: Cells) -> Iterator[Any]:
    """The cells as Python values, a few at a time, since millions of those would be large."""
    if not is_arrow(cells):
        yield from cells
        return
    for start in range(0, len(cells), _CELLS_AT_ONCE):
        yield from cells[start : start + _CELLS_AT_ONCE].to_pylist()


def plain_cell(cell: Any) -> Any:
    """A user's value as plain Python or a NumPy array, and any mark of a missing one as None."""
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    if hasattr(cell, "detach"):
        return to_numpy(cell)
    if type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and cell != cell):
        return None
    return cell.item() if isinstance(cell, np.generic) else cell


def flattened(column: Any) -> Any:
    """An Arrow column in one piece, with its text as `large_string` and without a dictionary."""
    import pyarrow as pa

    kind = column.type
    if pa.types.is_dictionary(kind):
        pieces = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
        decoded = [flattened(piece.dictionary).take(piece.indices) for piece in pieces]
        return pa.concat_arrays(decoded) if decoded else pa.nulls(0)
    if str(kind) in ("string", "string_view"):
        column = column.cast(pa.large_string())
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def stripped(text: Any) -> Any:
    import pyarrow.compute as pc

    return pc.utf8_trim(text, characters=_SPACES)


def first_true(flags: Any) -> int | None:
    """The index of the first true entry in an Arrow array."""
    flags = flags.fill_null(False)
    return int(np.argmax(flags.to_numpy(zero_copy_only=False))) if flags.true_count else None


def packed(text: Any) -> Strings:
    """A copy of a `large_string` array that has no nulls."""
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    joined = b"" if data is None else data[int(ends[0]) : int(ends[-1])].to_pybytes()
    return Strings.from_joined(joined, ends - ends[0])
