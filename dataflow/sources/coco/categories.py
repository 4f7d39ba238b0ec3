"""The categories of a COCO file, and the label that each gets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from dataflow.errors import PlanError, warn
from dataflow.sources.coco.document import Document, Entry
from dataflow.sources.common.classes import names_by_label

# The label of each name, or else a list of names in which some repeat.
Numbering = Mapping[str, int] | tuple[str, ...]
Numberer = Callable[[list[str]], Numbering | None]  # Takes the categories' names.

_MOST_CLASSES = 1_000_000
_SHOWN = 5


def category_id(written: Any) -> int | str:
    try:
        return int(written)
    except ValueError:
        return str(written)


class Categories:
    """`labels` has the label of each category's id, unless `classes` leaves the category out."""

    def __init__(self, document: Document, number: Numberer) -> None:
        self._file = document.file
        self.names: dict[int | str, str] = {}
        self.skeletons: dict[int | str, tuple[Any, ...]] = {}
        self._renamed: list[str] = []
        document.each("categories", self._read)
        if self._renamed:
            warn(f"{self._file} has categories of one id: {self._renamed[0]}. The last name holds.")
        numbering = number([*self.names.values()])
        self.classes, self.labels = self._by_id() if numbering is None else self._by_name(numbering)

    def _read(self, category: Entry) -> None:
        key, name = category_id(category.needed("id")), str(category.needed("name"))
        if self.names.get(key, name) != name:
            self._renamed.append(f"{key!r} is both {self.names[key]!r} and {name!r}")
        self.names[key] = name
        if isinstance(points := category.keypoints, list | dict) and points:
            self.skeletons[key] = tuple(points)

    def _by_id(self) -> tuple[list[str], dict[int | str, int]]:
        labels = {n: n for n in self.names if isinstance(n, int) and 0 <= n < _MOST_CLASSES}
        if len(labels) < len(self.names):
            raise PlanError(
                f"{self._file} has category ids outside 0 to {_MOST_CLASSES:,}, such as "
                f"{next(key for key in self.names if key not in labels)!r}",
                "number the categories by listing their names as `classes`",
            )
        classes = [self.names.get(n, str(n)) for n in range(max(labels, default=-1) + 1)]
        return classes, dict(labels.items())

    def _by_name(self, numbering: Numbering) -> tuple[list[str], dict[int | str, int]]:
        if not isinstance(numbering, tuple):
            labels = {key: numbering[name] for key, name in self.names.items() if name in numbering}
            return names_by_label(numbering), labels
        # Such a list is another file's `classes`, in which the places are the ids.
        labels = self._by_name({name: label for label, name in enumerate(numbering)})[1]
        for label, name in enumerate(numbering):
            if self.names.get(label) == name:
                labels[label] = label
        return list(numbering), labels

    def report(self, used: set[int], left_out: Counter[int | str]) -> None:
        """`used` has the objects' labels, and `left_out` counts the others by category."""
        names = Counter(self.classes[label] for label in sorted(used))
        if twice := [name for name, count in names.items() if count > 1]:
            warn(
                f"{self._file} has objects in several categories of one name ({_some(twice)}), "
                "which keep different labels. To merge them, list each name once as `classes`."
            )
        if not left_out:
            return
        others = _some([self.names[key] for key in left_out])
        if not self.labels:
            raise PlanError(
                f"none of the categories of {self._file} ({others}) is among the classes "
                f"({_some(self.classes)})",
                "spell the classes as the file does",
            )
        known = set(self.names.values())
        lacking = [
            name for n, name in enumerate(self.classes) if name not in known and name != str(n)
        ]
        warn(
            f"{self._file} has objects whose categories are not among the classes "
            f"({left_out.total():,}, of {others}). They are left out."
            + (f" It has no category {_some(lacking)}." if lacking else "")
        )


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(map(repr, names[:_SHOWN])) + more
