"""The `classes` argument: a list, a mapping or a text file."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dataflow.core import checks
from dataflow.errors import ArgumentError, ArgumentTypeError, DataflowError, PlanError
from dataflow.storage import locations
from dataflow.storage.files import Storage

Classes = Sequence[str] | Mapping[str, int] | Mapping[int, str] | str | os.PathLike[str]
Checked = tuple[str, ...] | dict[str, int] | str

_MOST_CLASSES = 10_000_000


def checked(classes: Classes | None) -> Checked | None:
    """The argument in a plain form. A file is not read yet."""
    if classes is None:
        return None
    if isinstance(classes, str | os.PathLike):
        return locations.checked("classes", classes)
    if hasattr(classes, "tolist"):  # An array, or what pandas' `unique` gives.
        classes = classes.tolist()
    if not isinstance(classes, list | tuple | Mapping):
        raise ArgumentTypeError(f"classes must be a list, a dict or a file's path, not {classes!r}")
    return _plain(classes)


def _plain(classes: Sequence[Any] | Mapping[Any, Any]) -> tuple[str, ...] | dict[str, int]:
    if isinstance(classes, Mapping) and classes and all(map(_is_id_and_name, classes.items())):
        # Keras' index of ImageNet gives each number an id and then a word.
        named = [name if isinstance(name, str) else name[0] for name in classes.values()]
        classes = dict(zip(_plain(named), map(int, classes), strict=True))
    names = [str(name) for name in classes]
    if len(set(names)) < len(names):
        raise ArgumentError(f"classes has {Counter(names).most_common(1)[0][0]!r} twice")
    if not isinstance(classes, Mapping):
        return tuple(names)
    labels = [checks.whole_number("a label in classes", label, 0) for label in classes.values()]
    if max(labels, default=0) >= _MOST_CLASSES:
        raise ArgumentError(f"a label in classes must be below {_MOST_CLASSES:,}")
    return dict(zip(names, labels, strict=True))


def _is_id_and_name(entry: tuple[Any, Any]) -> bool:
    number, name = entry
    name = name[0] if isinstance(name, list) and name else name
    return isinstance(name, str) and re.fullmatch("[0-9]{1,9}", str(number)) is not None


def labels_by_name(
    classes: Checked | None,
    storage: Storage | None = None,
    encoding: str | None = None,
    used: Collection[str] = (),
) -> dict[str, int] | None:
    """The label of each class, or None if the user gave no classes.

    A file is read here. `used`, the names that the dataset has, settle what its lines mean.
    """
    if isinstance(classes, str):
        classes = _read(classes, storage or Storage(), encoding, used)
    if classes is None or isinstance(classes, dict):
        return classes
    return {name: label for label, name in enumerate(classes)}


def names_by_label(labels: Mapping[str, int]) -> list[str]:
    """The first name of each label; the number itself where a label has none."""
    first = {label: name for name, label in reversed(list(labels.items()))}
    return [first.get(label, str(label)) for label in range(max(first, default=-1) + 1)]


def _read(file: str, storage: Storage, encoding: str | None, used: Collection[str]) -> Checked:
    from dataflow.sources.common.class_files import parse_classes  # Slow to import.

    text = storage.read_text("the class list", file, encoding)
    try:
        classes = _plain(parse_classes(locations.shown(file), text, used))
    except DataflowError as error:
        raise PlanError(f"{locations.shown(file)}: {error.reason}", error.remedy) from None
    if not classes:
        raise PlanError(
            f"the class list {locations.shown(file)} is empty", "write one class on each line"
        )
    return classes
