"""Labels: from a column of names, numbers, lists or vectors to each row's `label`."""

from __future__ import annotations

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.spec import Spec
from dataflow.errors import PlanError, warn
from dataflow.sources.common.classes import names_by_label
from dataflow.sources.common.packed_strings import digest
from dataflow.sources.table import spellings
from dataflow.sources.table.cells import Cells, Table, is_arrow, values
from dataflow.sources.table.spellings import Spelled, as_number, as_text

# Takes the names that the table uses, and gives the label of each class that the user listed.
ClassFinder = Callable[[Collection[str]], Mapping[str, int] | None]

_LABEL = re.compile(r"0|-1|[1-9][0-9]{0,4}")  # Longer numbers are ids, and so names.
_FLOAT_LABEL = re.compile(r"(?:0|-1|[1-9][0-9]{0,4})\.0+|-?[0-9]\.[0-9]+[eE]\+0[0-4]")
_UNPADDED = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_PAIR = re.compile(r"\([-0-9.]+, *[-0-9.]+\)")
_NO_VALUE = frozenset({"nan", "<na>", "#n/a"})  # No class has such a name.
_MISSING = _NO_VALUE | {"na", "n/a", "null", "\\n"}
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
    distinct = _Distinct(table, *_encode(table, cells))
    written = distinct.cells
    distinct.cells = _split(written, separator)
    classes = find(distinct.names())
    known = {as_text(name) for name in classes or ()}
    if separator is None:  # A class may be called `(1, 2)`.
        distinct.cells = [
            w if w in known else c for w, c in zip(written, distinct.cells, strict=True)
        ]
    if "..." in distinct.names() and distinct.several and "..." not in known:
        raise distinct.error(
            distinct.holding("..."),
            "the list of labels was cut short with '...' when it was printed",
            "write the labels as lists, with `tolist()`",
        )
    if (vectors := _as_vectors(distinct)) is not None:
        return _from_vectors(distinct, vectors, classes)
    if separator is None and classes is None and (ranged := _range_among(written, distinct.cells)):
        distinct.cells = written
        distinct.warn(
            ranged,
            f"the label {ranged!r} is counted as one class, as a range of ages would be. If it is "
            "several, pass separator=','. If it is one, list the classes as `classes`.",
        )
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
        rows, written = _encode(table, cells)
        marks = [_MARKS.get(str(cell).lower()) for cell in written]
        if None in marks:
            wrong = marks.index(None)
            reason = f"{name!r} is {written[wrong]!r}"
            raise _Distinct(table, rows, written).error(wrong, reason, "write 0 or 1 there")
        marked.append(np.array(marks, bool)[rows])
    bits = np.ascontiguousarray(np.packbits(marked, axis=0).T)
    _, firsts, sorted_rows = np.unique(bits.view(f"V{bits.shape[1]}").ravel(), True, True)
    order = np.argsort(firsts)
    names = np.array([as_text(name) for name in columns], object)
    flags = np.unpackbits(bits[firsts[order]], axis=1, count=len(names)).astype(bool)
    sets: list[Spelled] = [tuple(names[row]) for row in flags]
    return _from_names(
        _Distinct(table, np.argsort(order).astype(np.int32)[sorted_rows], sets), classes
    )


@dataclass
class _Distinct:
    """A column's distinct cells, in the order of their first rows, and each row's among them."""

    table: Table
    rows: Array
    cells: list[Spelled]

    @property
    def several(self) -> bool:
        return any(isinstance(cell, tuple) for cell in self.cells)

    def sets(self) -> list[list[str]]:
        return [list(filter(None, c if isinstance(c, tuple) else [c])) for c in self.cells]

    def names(self) -> set[str]:
        return {name for one in self.sets() for name in one}

    def holding(self, name: str) -> int:
        return next(
            number
            for number, cell in enumerate(self.cells)
            if name in (cell if isinstance(cell, tuple) else [cell])
        )

    def error(self, number: int, reason: str, remedy: str) -> PlanError:
        return self.table.error(int(np.argmax(self.rows == number)), reason, remedy)

    def warn(self, name: str, message: str) -> None:
        warn(f"{self.table.where(int(np.argmax(self.rows == self.holding(name))))}: {message}")


def _encode(table: Table, cells: Cells) -> tuple[Array, list[Spelled]]:
    rows = None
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


def _split(written: list[Spelled], separator: str | None) -> list[Spelled]:
    """Each cell that holds several labels as a tuple of them."""
    # `[cat, dog]` is a list only among others like it, since a class may be called `[other]`.
    texts = [cell for cell in written if cell and isinstance(cell, str)]
    bare = all(t[0] + t[-1] == "[]" for t in texts) and any("," in t for t in texts)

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
            return tuple(name.strip() for name in with_lists.split(separator))
        if bare and cell and with_lists == cell:
            return tuple(name.strip() for name in with_lists[1:-1].split(","))
        return with_lists

    return list(map(split, written))


def _range_among(written: list[Spelled], split: list[Spelled]) -> str | None:
    """The first cell like `(25, 32)`, if all that read as lists are such pairs of numbers."""
    lists = [text for text, cell in zip(written, split, strict=True) if isinstance(cell, tuple)]
    pairs = [text for text in lists if isinstance(text, str) and _PAIR.fullmatch(text)]
    return pairs[0] if pairs and len(pairs) == len(lists) else None


def _as_vectors(distinct: _Distinct) -> Array | None:
    """The cells as the rows of an array, if they hold a value for each class, and not classes.

    Such values lie from -1 to 1. Beside `[1]`, though, `[0, 1]` lists two classes.
    """
    numbers = {name: as_number(name) for name in distinct.names()}
    if not distinct.several or any(n is None or abs(n) > 1 for n in numbers.values()):
        return None
    sets = distinct.sets()
    lengths = Counter(map(len, sets))
    usual = max(lengths, key=lambda length: (length > 0, lengths[length]))
    if max(lengths) < 2:
        return None
    if len(lengths) == 1:
        return np.array([[numbers[name] for name in one] for one in sets], np.float32)
    if all(len(set(one)) == len(one) for one in sets) or usual < 3:
        return None
    odd = next(number for number, one in enumerate(sets) if len(one) != usual)
    raise distinct.error(
        odd,
        f"the label has {len(sets[odd])} numbers, and others are vectors of {usual}",
        "write a number for each class in every row",
    )


def _from_vectors(distinct: _Distinct, vectors: Array, classes: Mapping[str, int] | None) -> Labels:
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


def _from_names(distinct: _Distinct, classes: Mapping[str, int] | None) -> Labels:
    names, several = sorted(distinct.names()), distinct.several
    numbers = {str(as_text(name)): label for name, label in (classes or {}).items()}
    plain = _plain_numbers(names, several)
    if classes is None:
        if plain is None:
            _warn_of_doubtful_names(distinct, names)
        numbers = plain or {name: rank for rank, name in enumerate(names)}
        classes = numbers if plain is None else {str(n): n for n in plain.values()}
    listed = names_by_label(classes)
    if plain is not None and not numbers.keys() >= plain.keys():
        if any(map(_LABEL.fullmatch, numbers)):  # The classes are called by these numbers.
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
    if missing := [name for name in names if numbers[name] == -1 and _is_missing(name)]:
        distinct.warn(
            missing[0],
            f"the label {missing[0]!r} among numbers is read as -1, for no class. Fill it in, "
            "write -1, or list it in `classes` if it is a class.",
        )
    sets = distinct.sets()
    ends = np.cumsum([0, *map(len, sets)], dtype=np.int64)
    labels = np.array([numbers[name] for one in sets for name in one], np.int64)
    return Labels(listed, several, distinct.rows, ends, labels)


def _is_missing(name: str) -> bool:
    return name == "None" or name.lower() in _MISSING  # `none` may well be a class.


def _plain_numbers(names: Sequence[str], several: bool) -> dict[str, int] | None:
    """The number that each name spells, if all do. pandas writes 7 as 7.0 beside an empty cell."""
    numbers = {}
    for name in names:
        if _LABEL.fullmatch(name) or (_FLOAT_LABEL.fullmatch(name) and float(name).is_integer()):
            numbers[name] = int(float(name))
        elif _is_missing(name):
            numbers[name] = -1
        else:
            return None
    if min(numbers.values(), default=0) < (0 if several else -1):
        return None
    return None if names and all(_is_missing(name) for name in names) else numbers


def _warn_of_doubtful_names(distinct: _Distinct, names: list[str]) -> None:
    """Warns of the first sign that numbering these names in sorted order is not what was meant."""
    silence = "If it is a class, list the classes as `classes`."
    known = set(names)
    for name in names:
        if name.lower() in _NO_VALUE:
            return distinct.warn(name, f"the label {name!r} is counted as a class. {silence}")
        for mark in ";|, ":
            parts = [part.strip() for part in name.split(mark)] if mark in name else []
            if parts and all(part in known or _LABEL.fullmatch(part) for part in parts):
                return distinct.warn(
                    name,
                    f"the label {name!r} is counted as one class. If it is several, pass "
                    f"separator={mark!r}. {silence}",
                )
    others = [name for name in names if not _LABEL.fullmatch(name)]
    if any("." in name for name in others) and all(map(_UNPADDED.fullmatch, names)):
        name = next(name for name in others if "." in name)
        return distinct.warn(
            name,
            f"the label {name!r} is counted as a class. For a regression target, pass label=None "
            f"and use the column itself. {silence}",
        )
    numbers = len(names) - len(others)
    if others and numbers and (numbers > 1 == len(others) or all(map(_UNPADDED.fullmatch, others))):
        return distinct.warn(
            others[0],
            f"the label {others[0]!r} is no number from -1 to 99999, so the labels that are such "
            f"numbers are renumbered too, in sorted order as text. {silence}",
        )
    return _warn_of_lookalikes(names)


def _warn_of_lookalikes(names: list[str]) -> None:
    first: dict[str, str] = {}
    for name in names:
        if len(name) < 2:  # In a dataset of letters, `a` and `A` really are two classes.
            continue
        plain = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        if (other := first.setdefault(plain, name)) != name:
            warn(
                f"The labels {other!r} and {name!r} are counted as two classes. Spell them alike, "
                "or list the classes as `classes` if they do differ."
            )
            return
