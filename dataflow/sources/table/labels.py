"""Labels: from a column of names, numbers, lists or vectors to each row's `label`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.spec import Spec
from dataflow.sources.common.cell_words import LABEL, is_missing, plain_numbers
from dataflow.sources.common.classes import names_by_label
from dataflow.sources.common.packed_strings import digest
from dataflow.sources.table.cells import Cells, Table
from dataflow.sources.table.distinct import Distinct, encode, split_cells
from dataflow.sources.table.doubts import (
    range_among,
    warn_of_doubtful_lists,
    warn_of_doubtful_names,
)
from dataflow.sources.table.spellings import Spelled, as_text
from dataflow.sources.table.vectors import as_vectors, vector_width, without_padding

# Takes the names that the table uses, and gives the label of each class that the user listed.
ClassFinder = Callable[[Collection[str]], Mapping[str, int] | None]

_MARKS = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}


@dataclass
class Labels:
    """Each row's label, or its several labels as a vector."""

    classes: list[str]
    several: bool
    _rows: Array  # Each row's index among the distinct cells.
    _ends: Array  # Where each distinct cell's entries end in `_labels`.
    _labels: Array
    _weights: Array | None = None  # The vector's value at each of `_labels`, unless all are 1.

    @property
    def spec(self) -> Spec:
        return Spec.array(np.float32, [len(self.classes)]) if self.several else Spec.array(np.int64)

    def single(self, indices: Any) -> Any:
        return self._labels[self._rows[indices]]

    def __getitem__(self, index: int) -> Any:
        if not self.several:
            return self.single(index)
        cell, vector = self._rows[index], np.zeros(len(self.classes), np.float32)
        entries = slice(self._ends[cell], self._ends[cell + 1])
        vector[self._labels[entries]] = 1 if self._weights is None else self._weights[entries]
        return vector

    def digest(self) -> str:
        weights = [] if self._weights is None else [self._weights.astype("<f4")]
        return digest(*(a.astype("<i8") for a in (self._rows, self._ends, self._labels)), *weights)


def read_labels(table: Table, cells: Cells, separator: str | None, find: ClassFinder) -> Labels:
    """The labels in one column."""
    distinct = Distinct(table, *encode(table, cells))
    written = distinct.cells
    distinct.cells = split_cells(written, separator)
    width = vector_width(distinct)
    classes = find(distinct.names() if width is None else [*map(str, range(width))])
    known = {as_text(name) for name in classes or ()}
    for number, text in enumerate(written if known else ()):
        if isinstance(text, str) and text in known:  # A class may be called `(1, 2)`.
            if separator is None:
                distinct.cells[number] = text
            elif separator not in text:
                distinct.cells[number] = (text,)
    if "..." in distinct.names() and distinct.several and "..." not in known:
        raise distinct.error(
            distinct.holding("..."),
            "the list of labels was cut short with '...' when it was printed",
            "write the labels as lists, with `tolist()`",
        )
    separated = separator is not None and all(
        isinstance(text, str) and not text.endswith(("]", ")")) for text in written
    )
    if (vectors := as_vectors(distinct, separated)) is not None:
        return _from_vectors(distinct, vectors, classes)
    if separator is None and classes is None and (ranged := range_among(written, distinct.cells)):
        distinct.cells = written
        distinct.warn(
            ranged,
            f"the label {ranged!r} is counted as one class, as a range of ages would be. If it is "
            "several, pass separator=','. If it is one, list the classes as `classes`.",
        )
    if separator is None and classes is None:
        warn_of_doubtful_lists(distinct, written)
    if "-1" not in known:
        distinct.cells = without_padding(distinct)
    if not distinct.several and "" in distinct.cells:
        raise distinct.error(
            distinct.holding(""), "the label is empty", "fill it in, or remove the row"
        )
    return _from_names(distinct, classes)


def read_marks(
    table: Table, columns: Mapping[str, Cells], classes: Mapping[str, int] | None
) -> Labels:
    """The labels in columns of 0 and 1, one for each class."""
    marked = []
    for name, cells in columns.items():
        rows, written = encode(table, cells)
        marks = [_MARKS.get(str(cell).lower()) for cell in written]
        if None in marks:
            wrong = marks.index(None)
            reason = f"{name!r} is {written[wrong]!r}"
            raise Distinct(table, rows, written).error(wrong, reason, "write 0 or 1 there")
        marked.append(np.array(marks, bool)[rows])
    bits = np.ascontiguousarray(np.packbits(marked, axis=0).T)
    _, firsts, sorted_rows = np.unique(bits.view(f"V{bits.shape[1]}").ravel(), True, True)
    order = np.argsort(firsts)
    names = np.array([as_text(name) for name in columns], object)
    flags = np.unpackbits(bits[firsts[order]], axis=1, count=len(names)).astype(bool)
    sets: list[Spelled] = [tuple(names[row]) for row in flags]
    return _from_names(
        Distinct(table, np.argsort(order).astype(np.int32)[sorted_rows], sets), classes
    )


def _from_vectors(distinct: Distinct, vectors: Array, classes: Mapping[str, int] | None) -> Labels:
    width = vectors.shape[1]
    names = list(map(str, range(width))) if classes is None else names_by_label(classes)
    if len(names) != width:
        raise distinct.error(
            0,
            f"the label is a vector of {width} numbers, and `classes` has {len(names)}",
            "list a class for each place in the vector",
        )
    cells, labels = np.nonzero(vectors)
    ends, weights = np.searchsorted(cells, np.arange(len(vectors) + 1)), vectors[cells, labels]
    return Labels(
        names, True, distinct.rows, ends, labels, None if (weights == 1).all() else weights
    )


def _from_names(distinct: Distinct, classes: Mapping[str, int] | None) -> Labels:
    names, several = sorted(distinct.names()), distinct.several
    numbers = {str(as_text(name)): label for name, label in (classes or {}).items()}
    plain = plain_numbers(names)
    if several and plain and -1 in plain.values():
        plain = None
    if classes is None:
        if plain is None:
            warn_of_doubtful_names(distinct, names)
        numbers = plain or {name: rank for rank, name in enumerate(names)}
        classes = numbers if plain is None else {str(n): n for n in plain.values()}
    listed = names_by_label(classes)
    if plain is not None and not numbers.keys() >= plain.keys():
        if any(map(LABEL.fullmatch, numbers)):  # The classes are called by these numbers.
            spelled = {name: numbers[str(n)] for name, n in plain.items() if str(n) in numbers}
        elif numbers.keys().isdisjoint(plain):  # The numbers are places among the classes.
            spelled = {name: n for name, n in plain.items() if n < len(listed)}
        else:
            spelled = {}
        numbers = spelled | numbers
    if unknown := [name for name in names if name not in numbers]:
        number = next(n for n, one in enumerate(distinct.sets()) if {*one} - numbers.keys())
        name = next(name for name in distinct.sets()[number] if name in unknown)
        raise distinct.error(
            number, f"`classes` lacks the label {name!r}", "add it, or correct the row"
        )
    if missing := [name for name in names if numbers[name] == -1 and is_missing(name)]:
        distinct.warn(
            missing[0],
            f"the label {missing[0]!r} among numbers is read as -1, for no class. Fill it in, "
            "write -1, or list it in `classes` if it is a class.",
        )
    sets = distinct.sets()
    ends = np.cumsum([0, *map(len, sets)], dtype=np.int64)
    labels = np.array([numbers[name] for one in sets for name in one], np.int64)
    return Labels(listed, several, distinct.rows, ends, labels)
