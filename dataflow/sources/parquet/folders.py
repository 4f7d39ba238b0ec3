"""What the names of Parquet files and their folders say: litter, splits and columns."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import unquote

import numpy as np

from dataflow.errors import printable, warn
from dataflow.storage import locations

_EMPTY = "__HIVE_DEFAULT_PARTITION__"
_OF_TOOLS = ("_temporary", "_delta_log", "_spark_metadata", "_change_data")
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(["validation", "valid", "val", "dev"], "validation")


def data_files(pattern: str, paths: list[str]) -> list[str]:
    """Those of the `paths` that a folder or a wildcard gave which belong to the dataset.

    As for pyarrow, a name that starts with an underscore does not, unless the pattern spells that.
    """
    parts = locations.public(pattern).split("/")
    wild = next((n for n, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
    if not any(part.startswith("_") for part in parts[wild:]):
        names = {path: _underscored(path) for path in paths}
        # If all are named so, they are meant.
        kept = [path for path in paths if not names[path]]
        others = [path for path in paths if names[path] and names[path] not in _OF_TOOLS]
        if kept and others:
            warn(
                f"In {locations.shown(pattern)} names that start with an underscore are left out, "
                f"such as {printable(others[0])}. To read such a file, name it."
            )
        paths = kept or others or paths
    _warn_of_splits(pattern, paths)
    return paths


def _underscored(path: str) -> str | None:
    """The first such name in a path. A folder such as `_id=3` is a column."""
    return next((n for n in path.split("/") if n.startswith("_") and "=" not in n), None)


def _warn_of_splits(pattern: str, paths: list[str]) -> None:
    """A download from Hugging Face has its splits side by side."""
    examples: dict[str, str] = {}
    for path in paths:
        names = " ".join(name for name in path.lower().split("/") if "=" not in name)
        if splits := [_SPLITS[word] for word in re.findall("[a-z]+", names) if word in _SPLITS]:
            examples.setdefault(splits[-1], path)
    if len(examples) > 1:
        example = examples.get("train") or next(iter(examples.values()))
        narrower = printable(re.sub(r"\d+(-of-\d+)?(?=[^/]*$)", "*", example))
        warn(
            f"{locations.shown(pattern)} holds several splits ({', '.join(examples)}), and all are "
            f"read as one dataset. To read one, end the path in a pattern such as {narrower!r}. "
            "To read several, list a pattern for each."
        )


def partitions(files: list[str], patterns: str | tuple[str, ...]) -> dict[str, list[Any]]:
    """Each file's value of the columns that are stored as folders, as in `label=3/part.parquet`."""
    given = [patterns] if isinstance(patterns, str) else patterns
    fixed = set.intersection(*({*locations.public(pattern).split("/")} for pattern in given))
    found = []
    for file in files:
        path = locations.public(file)
        folders = (unquote(path) if locations.is_http(file) else path).split("/")[:-1]
        pairs = (
            folder.split("=", 1) for folder in folders if "=" in folder and folder not in fixed
        )
        found.append({name: unquote(value) for name, value in pairs})
    columns: dict[str, list[Any]] = {}
    for name in [name for name in found[0] if all(name in values for values in found)]:
        texts = [values[name] for values in found]
        filled = [text for text in texts if text != _EMPTY]
        whole = all(
            t.removeprefix("-").isdecimal() and str(int(t)) == t and len(t) < 19 for t in filled
        )
        columns[name] = [None if t == _EMPTY else np.int64(t) if whole else t for t in texts]
    return columns
