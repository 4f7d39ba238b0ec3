"""Errors in a config: where they are, and which name was probably meant."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from dataflow.errors import DataflowError, printable
from dataflow.storage.locations import scrubbed

MAX_BYTES = 1_000_000  # Of a config, also with its aliases and variables expanded.
MAX_DEPTH = 32
_MAX_LISTED = 24
_MAX_SHOWN = 80
# What other loaders take as options.
_STEPS_TAKEN_FOR_OPTIONS = {
    "shuffle": "take it out here. To shuffle, list `- shuffle` under `steps`, before `batch`",
    "batch_size": "take it out here, and list a step such as `- batch: 32` under `steps`",
    "drop_last": "take it out here, and write a step such as `- batch: {n: 32, drop_last: true}`",
}


class ConfigError(DataflowError, ValueError):
    """A config has a mistake or cannot be read, or a dataset cannot be written as one.

    Attributes:
        reason: What is wrong.
        remedy: How to fix it, or None if no fix is known.
        file: The config's path, or "" for an error of `to_yaml`.
        line: The line of the mistake, from 1, or None if it concerns the whole file.
        key: The keys and list indices that lead to the mistake, or "" at the top level.

    Example:
        >>> with open("typo.yaml", "w") as file:
        ...     print("source: {ImageFolder: images}", "steps: [shufle]", sep="\\n", file=file)
        >>> try:
        ...     df.from_yaml("typo.yaml")
        ... except df.ConfigError as error:
        ...     print(error)
        typo.yaml, line 2, at steps[0]: there is no step 'shufle'
        To fix: write 'shuffle', the nearest valid name.
    """

    def __init__(
        self,
        reason: str,
        remedy: str | None = None,
        file: str = "",
        line: int | None = None,
        key: str = "",
    ) -> None:
        super().__init__(reason, remedy)
        self.file = file
        self.line = line
        self.key = key

    def __str__(self) -> str:
        parts = (self.file, self.line and f"line {self.line}", self.key and f"at {self.key}")
        prefix = printable(", ".join(part for part in parts if part))
        return f"{prefix}: {super().__str__()}" if prefix else super().__str__()


class FilePosition(NamedTuple):
    """A line of a file, and the keys and list indices that lead there."""

    file: str
    line: int | None = None
    parent: FilePosition | None = None
    part: str | int = ""  # The key or the index within `parent`.

    @property
    def key(self) -> str:
        before = self.parent.key if self.parent else ""
        if isinstance(self.part, int):
            return f"{before}[{self.part}]"
        return f"{before}.{shorten(self.part)}" if before else shorten(self.part)

    def below(self, part: str | int, line: int | None) -> FilePosition:
        return FilePosition(self.file, line, self, part)

    def error(self, reason: str, remedy: str | None = None) -> ConfigError:
        return ConfigError(reason, remedy, self.file, self.line, self.key)

    def unknown(
        self, what: str, name: str, known: Iterable[str], otherwise: str = ""
    ) -> ConfigError:
        """The error for a `name` that is not among the `known` ones."""
        remedy = _STEPS_TAKEN_FOR_OPTIONS.get(name) if what.endswith(("key", "argument")) else None
        return self.error(f"{what} {shorten(name)!r}", remedy or suggest(name, known, otherwise))

    def too_large(self, what: str) -> ConfigError:
        remedy = "keep long lists, such as the classes, in files of their own"
        return self.error(f"{what} the limit of 1 MB for a config", remedy)

    def too_deep(self) -> ConfigError:
        return self.error(f"the config is nested deeper than the limit of {MAX_DEPTH} levels")


def describe_error(error: Exception) -> str:
    return printable(f"{type(error).__name__}: {error}")


def shorten(text: str) -> str:
    """A config's text as a message may show it: short, and without a URL's credentials."""
    text = scrubbed(text[:1000])
    return text if len(text) <= _MAX_SHOWN else text[:_MAX_SHOWN] + "..."


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    import difflib

    def fold(text: str) -> str:
        return shorten(text).lower().replace("_", "").replace("-", "")

    names = {fold(option): option for option in known}
    close = difflib.get_close_matches(fold(name), names, 1)
    close = close or sorted((n for n in names if len(name) > 2 and fold(name) in n), key=len)
    return names[close[0]] if close else None


def suggest(name: str, known: Iterable[str], otherwise: str = "") -> str | None:
    """The remedy for an unknown name: the nearest known one, or `otherwise`, or a list of all."""
    names = list(known)
    if (close := nearest(name, names)) is not None:
        return f"write {close!r}, the nearest valid name"
    if otherwise or not names:
        return otherwise or None
    more = " and others" * (len(names) > _MAX_LISTED)
    return f"use one of {printable(', '.join(names[:_MAX_LISTED]))}{more}"
