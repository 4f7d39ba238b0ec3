"""Fills in `${name}` and `${env:NAME}`."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dataflow.config.document import (
    MOST_BYTES,
    MOST_DEPTH,
    Given,
    Item,
    Listing,
    Scalar,
    Table,
    parse,
    too_deep,
    too_large,
)
from dataflow.config.errors import ConfigError, FilePosition, nearest, shortened
from dataflow.errors import DataflowWarning, printable

_REFERENCE = re.compile(r"\$\$\{|\$\{([^}]*)(\}?)")


def escaped(text: str) -> str:
    """`text` as a config must spell it, so that none of it is taken for a variable."""
    return text.replace("${", "$${")


class Variables:
    """The caller's values, over the defaults of a file's `variables` block."""

    def __init__(self, given: Mapping[str, Any], defaults: Mapping[str, Item]) -> None:
        self._given = given
        self._defaults = defaults
        self._used: set[str] = set()
        self._resolving: list[str] = []
        self._resolved: dict[tuple[str, int], tuple[Item, int]] = {}  # By depth; with the size.
        self._size = 0

    def fill(self, item: Item, depth: int = 0) -> Item:
        if isinstance(item, Scalar):
            self._grow(len(item.text) + 1 if "${" not in item.text else 0, item.place)
            return self._fill_scalar(item, depth) if "${" in item.text else item
        if depth >= MOST_DEPTH:
            raise too_deep(item.place)
        self._grow(1, item.place)
        if isinstance(item, Listing):
            return replace(item, items=[self.fill(part, depth + 1) for part in item.items])
        if isinstance(item, Table):
            entries = {key: self.fill(value, depth + 1) for key, value in item.entries.items()}
            return replace(item, entries=entries)
        return item

    def warn_of_unused(self, file: str) -> None:
        known = self._used | set(self._defaults)
        for name in self._given:
            if name not in known:
                close = nearest(name, known)
                hint = f" The nearest name is {close!r}." if close else ""
                message = f"{printable(file)} does not use the variable {name!r}.{hint}"
                warnings.warn(message, DataflowWarning, stacklevel=4)

    def _grow(self, size: int, place: FilePosition) -> None:
        self._size += size
        if self._size > MOST_BYTES:
            raise too_large(place, "its variables expand past")

    def _fill_scalar(self, item: Scalar, depth: int) -> Item:
        text, outside, end = "", "", 0
        for match in _REFERENCE.finditer(item.text):
            self._grow(match.start() - end, item.place)
            text, end = text + item.text[end : match.start()], match.end()
            if match[1] is None:
                text += "${"
                continue
            if not match[2]:
                raise item.place.error(
                    f"the variable in {item} has no closing brace",
                    "close it, or write $${ for these two characters",
                )
            whole = match[0] == item.text
            value = self._value(match[1].strip(), item.place, depth, whole)
            if whole:
                return replace(value, place=item.place)
            if not isinstance(value, Scalar):
                raise item.place.error(f"{match[0]!r} is {value}, which cannot be part of a text")
            outside = outside if text else value.outside
            text += value.text
        self._grow(len(item.text) - end, item.place)
        return replace(item, text=text + item.text[end:], outside=outside)

    def _value(self, name: str, place: FilePosition, depth: int, whole: bool) -> Item:
        if ":" in name.removeprefix("env:") and name not in {*self._given, *self._defaults}:
            raise place.error(
                f"{shortened(name)!r} is not a variable's name",
                "write ${name} or ${env:NAME}, and give defaults under `variables:`",
            )
        if name.startswith("env:"):
            if (variable := name[4:].strip()) not in os.environ:
                what = "the environment has no variable"
                raise place.unknown(what, variable, os.environ, "set it before loading the config")
            return _from_outside(os.environ[variable], place, whole)
        self._used.add(name)
        if name in self._given:
            return _from_outside(self._given[name], place, whole)
        if name not in self._defaults:
            raise self._missing(name, place)
        if (name, depth) in self._resolved:
            value, size = self._resolved[name, depth]
            self._grow(size, place)
            return value
        if name in self._resolving:
            raise place.error(f"the variable {name!r} is defined in terms of itself")
        if len(self._resolving) >= MOST_DEPTH:
            raise too_deep(place)
        self._resolving.append(name)
        before = self._size
        value = self.fill(self._defaults[name], depth)
        self._resolved[name, depth] = value, self._size - before
        self._resolving.pop()
        return value

    def _missing(self, name: str, place: FilePosition) -> ConfigError:
        shown = printable(shortened(name))
        close = nearest(name, [*self._given, *self._defaults])
        return place.error(
            f"the variable '{shown}' has no value"
            + (f" (the nearest name is {close!r})" * bool(close)),
            f"pass {shown}=... to from_yaml or --set {shown}=... to the command, "
            "or give it a default under `variables:`",
        )


def _from_outside(value: Any, place: FilePosition, whole: bool) -> Item:
    if isinstance(value, os.PathLike):
        text = os.fsdecode(value)
        return Scalar(place, text, True, text)
    if isinstance(value, str):
        if whole and value.startswith(("[", "{")) and value.endswith(("]", "}")):
            return parse(value, f"{place.file}, the value given for line {place.line}")
        return Scalar(place, value, outside=value)
    if value is None:
        return Scalar(place, "null")
    if type(value) in (bool, int, float):
        return Scalar(place, str(value))
    return Given(place, value)
