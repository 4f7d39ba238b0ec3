"""The `classes` argument: a list, a mapping or a text file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from dataflow import checks
from dataflow.errors import ArgumentError, ArgumentTypeError, PlanError
from dataflow.sources import locations
from dataflow.sources.storage import Storage
from dataflow.text import decode_text

Classes = Sequence[str] | Mapping[str, int] | str | os.PathLike[str]
Checked = tuple[str, ...] | dict[str, int] | str

_MOST_CLASSES = 10_000_000


def checked(classes: Classes | None) -> Checked | None:
    """The argument in a plain form. A file is not read yet."""
    if classes is None:
        return None
    if isinstance(classes, str | os.PathLike):
        return locations.checked("classes", classes)
    if not isinstance(classes, list | tuple | Mapping):
        raise ArgumentTypeError(f"classes must be a list, a dict or a file's path, not {classes!r}")
    names = [str(name) for name in classes]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ArgumentError(f"classes has {twice!r} twice")
    if not isinstance(classes, Mapping):
        return tuple(names)
    labels = [checks.whole_number("a label in classes", label, 0) for label in classes.values()]
    if max(labels, default=0) >= _MOST_CLASSES:
        raise ArgumentError(f"a label in classes must be below {_MOST_CLASSES:,}")
    return dict(zip(names, labels, strict=True))


def labels_by_name(classes: Checked, storage: Storage | None = None) -> dict[str, int]:
    if isinstance(classes, dict):
        return classes
    names = _read(classes, storage or Storage()) if isinstance(classes, str) else classes
    return {name: label for label, name in enumerate(names)}


def names_by_label(labels: Mapping[str, int]) -> list[str]:
    """The first name of each label; the number itself where a label has none."""
    first = {label: name for name, label in reversed(list(labels.items()))}
    return [first.get(label, str(label)) for label in range(max(first, default=-1) + 1)]


def _read(file: str, storage: Storage) -> list[str]:
    """One name a line. Blank lines, and spaces around a name, do not count."""
    text = decode_text(storage.read_needed("the class list", file))
    lines: dict[str, int] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if (name := line.strip()) in lines:
            raise PlanError(
                f"{locations.shown(file)}, line {number}: "
                f"the class {name!r} is on line {lines[name]} too",
                "name each class once",
            )
        if name:
            lines[name] = number
    return list(lines)
