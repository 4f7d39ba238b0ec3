"""Turns a manifest's cells into flat arrays, which the workers share."""

from __future__ import annotations

import ast
import json
import re
import unicodedata
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.spec import Spec
from dataflow.errors import PlanError, warn
from dataflow.sources.common.classes import names_by_label
from dataflow.sources.common.packed_strings import Strings, digest

Fault = Callable[[int, str, str], PlanError]  # Takes a row's index, a reason and a remedy.

_LABEL = re.compile(r"0|-1|[1-9][0-9]{0,4}")  # Longer numbers are ids, and so names.
_FLOAT_LABEL = re.compile(r"(?:0|-1|[1-9][0-9]{0,4})\.0")
_WHOLE = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(
    r"[-+]?(?:(?:(?:0|[1-9][0-9]{0,17})(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan|inf)|",
    re.IGNORECASE,
)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_MISSING = frozenset({"na", "n/a", "#n/a", "null"})


class Cells:
    """A column's cells, kept in chunks of JSON, since millions of Python objects would be large."""

    def __init__(self) -> None:
        self.length = 0
        self._chunks: list[str] = []

    def add(self, cells: list[Any]) -> None:
        self.length += len(cells)
        self._chunks.append(json.dumps(cells))

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.chunks())

    def chunks(self) -> Iterator[list[Any]]:
        return filter(None, map(json.loads, self._chunks))


@dataclass(frozen=True)
class Column:
    spec: Spec
    values: Array | Strings

    def __getitem__(self, index: int) -> Any:
        if not isinstance(self.values, Strings):
            return self.values[index]
        text = self.values[index].decode("utf-8", "surrogatepass")
        return text if self.spec.kind == "text" else json.loads(text)


def json_column(cells: Cells) -> Column:
    """Values keep their JSON types. A missing number is NaN, and missing text is empty."""
    types = set(map(type, cells))
    if types - {type(None)} == {str}:
        return _text(cell or "" for cell in cells)
    with suppress(OverflowError):
        if types in ({bool}, {int}):
            return _numbers(iter(cells), bool if types == {bool} else np.int64)
        if types <= {int, float, type(None)}:
            return _numbers((np.nan if cell is None else cell for cell in cells), np.float64)
    return Column(Spec(kind="object"), Strings(json.dumps(cell).encode() for cell in cells))


def csv_column(name: str, cells: Cells, decimal_comma: bool, fault: Fault) -> Column:
    """Numbers or bools if every cell plainly is one. Otherwise text, so `007` stays as typed."""
    if all(map(_WHOLE.fullmatch, cells)):
        return _numbers(map(int, cells), np.int64)
    if all(cell.lower() in ("true", "false") for cell in cells):
        return _numbers((cell.lower() == "true" for cell in cells), bool)
    for mark in ".," if decimal_comma else ".":
        written = partial(_with_decimal_point, cells, mark)
        if all(map(_DECIMAL.fullmatch, written())) and any(written()):
            if decimal_comma:
                _refuse_grouping(name, cells, mark, fault)
            return _numbers((float(cell or "nan") for cell in written()), np.float64)
    return _text(iter(cells))


def _with_decimal_point(cells: Cells, mark: str) -> Iterator[str]:
    """The cells as Python spells numbers, with missing ones empty."""
    swap = str.maketrans({"\N{MINUS SIGN}": "-", ".": ",", mark: "."})
    for chunk in cells.chunks():
        written = "\0".join(chunk).lower().translate(swap).split("\0")
        yield from ["" if cell in _MISSING else cell for cell in written]


def _refuse_grouping(name: str, cells: Cells, mark: str, fault: Fault) -> None:
    """Raise if the numbers are all like 1,234, which may have decimals or thousands."""
    first = next(((index, cell) for index, cell in enumerate(cells) if mark in cell), None)
    if first is not None and all(_GROUPED.fullmatch(cell) for cell in cells if mark in cell):
        raise fault(
            first[0],
            f"the {mark!r} of {first[1]!r} in {name!r} may mark decimals or thousands",
            "write all numbers with decimal points and no grouping, or leave the column out "
            "with `columns`",
        )


def _numbers(values: Iterator[Any], dtype: Any) -> Column:
    return Column(Spec.array(dtype), np.fromiter(values, dtype))


def _text(cells: Iterator[str]) -> Column:
    return Column(Spec(kind="text"), Strings(c.encode("utf-8", "surrogatepass") for c in cells))


class Labels:
    """Each row's label, or its several labels as a vector of zeros and ones."""

    def __init__(
        self,
        cells: Iterator[Any],
        separator: str | None,
        classes: Mapping[str, int] | None,
        fault: Fault,
    ) -> None:
        seen: dict[Any, int] = {}
        found = array("i", (seen.setdefault(_as_text(cell), len(seen)) for cell in cells))
        self._rows = np.frombuffer(found, np.int32)  # Each row's index among the distinct cells.

        def refuse(number: int, reason: str, remedy: str) -> PlanError:
            return fault(int(np.argmax(self._rows == number)), reason, remedy)

        distinct = [_split_labels(cell, separator) for cell in seen]
        floats = all(isinstance(cell, str) and _FLOAT_LABEL.fullmatch(cell) for cell in distinct)
        if floats and not any(cell in (classes or ()) for cell in distinct):
            # pandas writes 7 as 7.0 once its column has had an empty cell.
            distinct = [cell.removesuffix(".0") for cell in distinct]
        self.several = any(isinstance(cell, tuple) for cell in distinct)
        if not self.several and "" in seen:
            raise refuse(seen[""], "the label is empty", "fill it in, or remove the row")
        sets = [list(filter(None, c if isinstance(c, tuple) else [c])) for c in distinct]
        names = sorted({name for one in sets for name in one})
        if classes is None:
            _warn_of_lookalikes(names)
            numeric = all(map(_LABEL.fullmatch, names)) and not (self.several and "-1" in names)
            classes = {name: int(name) if numeric else rank for rank, name in enumerate(names)}
        self.classes = names_by_label(classes)
        numbers = {_as_text(name): label for name, label in classes.items()}
        for number, one in enumerate(sets):
            if unknown := [name for name in one if name not in numbers]:
                raise refuse(
                    number,
                    f"`classes` lacks the label {unknown[0]!r}",
                    "add it, or correct the row",
                )
        self._ends = np.cumsum([0, *map(len, sets)], dtype=np.int64)
        self._labels = np.array([numbers[name] for one in sets for name in one], np.int64)

    @property
    def spec(self) -> Spec:
        return Spec.array(np.float32, [len(self.classes)]) if self.several else Spec.array(np.int64)

    def single(self, indices: Any) -> Any:
        return self._labels[self._rows[indices]]

    def __getitem__(self, index: int) -> Any:
        if not self.several:
            return self.single(index)
        cell, vector = self._rows[index], np.zeros(len(self.classes), np.float32)
        vector[self._labels[self._ends[cell] : self._ends[cell + 1]]] = 1
        return vector

    def digest(self) -> str:
        return digest(*(a.astype("<i8") for a in (self._rows, self._ends, self._labels)))


def _warn_of_lookalikes(names: list[str]) -> None:
    spellings: dict[str, str] = {}
    for name in names:
        if len(name) < 2:  # In a dataset of letters, `a` and `A` really are two classes.
            continue
        plain = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        if (other := spellings.setdefault(plain, name)) != name:
            warn(
                f"The labels {other!r} and {name!r} are counted as two classes. Spell them alike, "
                "or list the classes as `classes` if they do differ."
            )
            return


def _as_text(cell: Any) -> Any:
    """A cell as text, or a list as a tuple of texts."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    if isinstance(cell, list | tuple):
        return tuple(str(_as_text(item)) for item in cell)
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None or cell != cell else json.dumps(cell)


def _split_labels(cell: Any, separator: str | None) -> Any:
    """A cell that holds several labels as a tuple of them. pandas writes lists as Python does."""
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return _as_text(ast.literal_eval(cell))
    if isinstance(cell, str) and separator is not None:
        return tuple(name.strip() for name in cell.split(separator))
    return cell
