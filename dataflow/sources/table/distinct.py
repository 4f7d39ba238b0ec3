"""A column of labels as its distinct cells, each a name or a tuple of names."""

from __future__ import annotations

from array import array
from dataclasses import dataclass

import numpy as np

from dataflow.core.arrays import Array
from dataflow.errors import PlanError, warn
from dataflow.sources.table import spellings
from dataflow.sources.table.cells import Cells, Table, is_arrow, values
from dataflow.sources.table.spellings import Spelled, as_text


@dataclass
class Distinct:
    """A column's distinct cells, in the order of their first rows, and each row's among them."""

    table: Table
    rows: Array
    cells: list[Spelled]

    @property
    def several(self) -> bool:
        return any(isinstance(cell, tuple) for cell in self.cells)

    def places(self) -> list[tuple[str, ...]]:
        """Each cell's items, with an empty one wherever a list has a gap."""
        return [c if isinstance(c, tuple) else (c,) if c else () for c in self.cells]

    def sets(self) -> list[list[str]]:
        return [list(filter(None, c if isinstance(c, tuple) else [c])) for c in self.cells]

    def names(self) -> set[str]:
        return {name for one in self.places() for name in one} - {""}

    def holding(self, name: str) -> int:
        return next(
            number
            for number, cell in enumerate(self.cells)
            if name in (cell if isinstance(cell, tuple) else [cell])
        )

    def error(self, number: int, reason: str, remedy: str) -> PlanError:
        return self.table.error(int(np.argmax(self.rows == number)), reason, remedy)

    def warn(self, name: str, message: str) -> None:
        self.warn_at(self.holding(name), message)

    def warn_at(self, number: int, message: str) -> None:
        warn(f"{self.table.where(int(np.argmax(self.rows == number)))}: {message}")


def encode(table: Table, cells: Cells) -> tuple[Array, list[Spelled]]:
    rows = None
    if is_arrow(cells, "fixed_size_list") and cells.type.list_size == 1 and not cells.null_count:
        cells = cells.flatten()  # An array of shape (N, 1), as Keras' datasets have.
    if is_arrow(cells, "large_string", "integer", "float32", "float64", "boolean"):
        encoded = cells.dictionary_encode(null_encoding="encode")
        rows, cells = encoded.indices.to_numpy(), encoded.dictionary
    seen: dict[Spelled, int] = {}
    found = array("i")
    try:
        for cell in values(cells):
            found.append(seen.setdefault(as_text(cell), len(seen)))
    except spellings.TooDeep:
        reason = f"the label has lists nested more than {spellings.DEEPEST} deep"
        raise table.error(len(found), reason, "write a name, or a list of names") from None
    numbers = np.frombuffer(found, np.int32)
    return numbers if rows is None else numbers[rows], list(seen)


def split_cells(written: list[Spelled], separator: str | None) -> list[Spelled]:
    """Each cell that holds several labels as a tuple of them."""
    # `[cat, dog]` is a list only among others like it, since a class may be called `[other]`.
    texts = [cell for cell in written if cell and isinstance(cell, str)]
    bare = all(t[0] + t[-1] == "[]" for t in texts) and any("," in t for t in texts)
    closed = separator is not None and all(text.endswith(separator) for text in texts)

    def split(cell: Spelled) -> Spelled:
        with_lists = cell
        if isinstance(cell, str):
            try:
                with_lists = spellings.unprinted(cell)
            except spellings.TooDeep:
                return cell
        if not isinstance(with_lists, str):
            return with_lists
        if separator is not None:
            names = with_lists.removesuffix(separator) if closed else with_lists
            return tuple(name.strip() for name in names.split(separator)) if names else ()
        if bare and cell and with_lists == cell:
            return tuple(name.strip() for name in with_lists[1:-1].split(","))
        return with_lists

    return list(map(split, written))
