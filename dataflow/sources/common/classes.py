"""The `classes` argument: a list, a mapping or a text file."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from dataflow.core import checks
from dataflow.errors import ArgumentError, ArgumentTypeError, DataflowError, PlanError
from dataflow.storage import locations
from dataflow.storage.files import Storage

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
    return _plain(classes)


def _plain(classes: Sequence[str] | Mapping[str, int]) -> tuple[str, ...] | dict[str, int]:
    names = [str(name) for name in classes]
    if len(set(names)) < len(names):
        raise ArgumentError(f"classes has {Counter(names).most_common(1)[0][0]!r} twice")
    if not isinstance(classes, Mapping):
        return tuple(names)
    labels = [checks.whole_number("a label in classes", label, 0) for label in classes.values()]
    if max(labels, default=0) >= _MOST_CLASSES:
        raise ArgumentError(f"a label in classes must be below {_MOST_CLASSES:,}")
    return dict(zip(names, labels, strict=True))


def labels_by_name(
    classes: Checked | None, storage: Storage | None = None, encoding: str | None = None
) -> dict[str, int] | None:
    """The label of each class, or None if the user gave no classes. A file is read here."""
    if isinstance(classes, str):
        classes = _read(classes, storage or Storage(), encoding)
    if classes is None or isinstance(classes, dict):
        return classes
    return {name: label for label, name in enumerate(classes)}


def names_by_label(labels: Mapping[str, int]) -> list[str]:
    """The first name of each label; the number itself where a label has none."""
    first = {label: name for name, label in reversed(list(labels.items()))}
    return [first.get(label, str(label)) for label in range(max(first, default=-1) + 1)]


def _read(file: str, storage: Storage, encoding: str | None) -> Checked:
    """A JSON list or mapping, or else one name a line."""
    text = storage.read_text("the class list", file, encoding)
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError):
        stored = None
    try:
        classes = _plain(stored) if isinstance(stored, list | dict) else _lines(text)
    except DataflowError as error:
        raise PlanError(f"{locations.shown(file)}: {error.reason}", error.remedy) from None
    if not classes:
        raise PlanError(
            f"the class list {locations.shown(file)} is empty", "write one class on each line"
        )
    return classes


def _lines(text: str) -> tuple[str, ...]:
    """Blank lines, `# comments`, and spaces around a name do not count."""
    lines: dict[str, int] = {}
    for number, line in enumerate(re.split(r"\r*\n|\r", text), 1):
        name = line.replace("\ufeff", "").strip()  # Joined files keep their byte-order marks.
        if name in lines:
            raise PlanError(
                f"line {number} has the class {name!r}, which is on line {lines[name]} too",
                "name each class once",
            )
        if name and not name.startswith("# "):
            lines[name] = number
    return tuple(lines)
