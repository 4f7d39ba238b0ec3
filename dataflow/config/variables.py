"""Fills in `${name}` and `${env:NAME}`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dataflow.config.document import PythonValue, Scalar, YamlList, YamlMap, YamlValue, parse
from dataflow.config.errors import MAX_BYTES, MAX_DEPTH, ConfigError, FilePosition, nearest, shorten
from dataflow.errors import printable, warn

_REFERENCE = re.compile(r"\$\$\{|\$\{([^}]*)(\}?)")


def escape(text: str) -> str:
    """`text` as a config must spell it, so that none of it is taken for a variable."""
    return text.replace("${", "$${")


class Variables:
    """The values that the caller passed, and the defaults in a file's `variables` block."""

    def __init__(self, passed: Mapping[str, Any], defaults: Mapping[str, YamlValue]) -> None:
        self._passed = passed
        self._defaults = defaults
        self._used: set[str] = set()
        self._resolving: list[str] = []
        # For each default's name and depth: its value, filled in, and that value's size.
        self._resolved: dict[tuple[str, int], tuple[YamlValue, int]] = {}
        self._size = 0  # Of all that has been filled in, to hold the expansion to `MAX_BYTES`.

    def fill(self, raw: YamlValue, depth: int = 0) -> YamlValue:
        """`raw` with every variable in it replaced by its value."""
        if isinstance(raw, Scalar):
            if "${" in raw.text:
                return self._fill_scalar(raw, depth)
            self._grow(len(raw.text) + 1, raw.where)
            return raw
        if depth >= MAX_DEPTH:
            raise raw.where.too_deep()
        self._grow(1, raw.where)
        if isinstance(raw, YamlList):
            return replace(raw, items=[self.fill(part, depth + 1) for part in raw.items])
        if isinstance(raw, YamlMap):
            entries = {key: self.fill(value, depth + 1) for key, value in raw.entries.items()}
            return replace(raw, entries=entries)
        return raw

    def warn_of_unused(self, file: str) -> None:
        known = self._used | set(self._defaults)
        for name in self._passed:
            if name not in known:
                close = nearest(name, known)
                hint = f" The nearest name is {close!r}." if close else ""
                warn(f"{printable(file)} does not use the variable {name!r}.{hint}", stacklevel=4)

    def _grow(self, size: int, where: FilePosition) -> None:
        self._size += size
        if self._size > MAX_BYTES:
            raise where.too_large("its variables expand past")

    def _fill_scalar(self, raw: Scalar, depth: int) -> YamlValue:
        text, external, end = "", "", 0
        for match in _REFERENCE.finditer(raw.text):
            self._grow(match.start() - end, raw.where)
            text, end = text + raw.text[end : match.start()], match.end()
            if match[1] is None:
                text += "${"
                continue
            if not match[2]:
                raise raw.where.error(
                    f"the variable in {raw} has no closing brace",
                    "close it, or write $${ for these two characters",
                )
            whole = match[0] == raw.text
            value = self._value(match[1].strip(), raw.where, depth, whole)
            if whole:
                return replace(value, where=raw.where)
            if not isinstance(value, Scalar):
                raise raw.where.error(f"{match[0]!r} is {value}, which cannot be part of a text")
            external = external if text else value.external
            text += value.text
        self._grow(len(raw.text) - end, raw.where)
        return replace(raw, text=text + raw.text[end:], external=external)

    def _value(self, name: str, where: FilePosition, depth: int, whole: bool) -> YamlValue:
        """A variable's value. `whole` is whether no other text stands beside the variable."""
        if ":" in name.removeprefix("env:") and name not in {*self._passed, *self._defaults}:
            raise where.error(
                f"{shorten(name)!r} is not a variable's name",
                "write ${name} or ${env:NAME}, and give defaults under `variables:`",
            )
        if name.startswith("env:"):
            if (variable := name[4:].strip()) not in os.environ:
                what = "the environment has no variable"
                raise where.unknown(what, variable, os.environ, "set it before loading the config")
            return _parse_external(os.environ[variable], where, whole)
        self._used.add(name)
        if name in self._passed:
            return _parse_external(self._passed[name], where, whole)
        if name not in self._defaults:
            raise self._missing(name, where)
        if (name, depth) in self._resolved:
            value, size = self._resolved[name, depth]
            self._grow(size, where)
            return value
        if name in self._resolving:
            raise where.error(f"the variable {name!r} is defined in terms of itself")
        if len(self._resolving) >= MAX_DEPTH:
            raise where.too_deep()
        self._resolving.append(name)
        before = self._size
        value = self.fill(self._defaults[name], depth)
        self._resolved[name, depth] = value, self._size - before
        self._resolving.pop()
        return value

    def _missing(self, name: str, where: FilePosition) -> ConfigError:
        shown = printable(shorten(name))
        close = nearest(name, [*self._passed, *self._defaults])
        hint = f" (the nearest name is {close!r})" if close else ""
        return where.error(
            f"the variable '{shown}' has no value{hint}",
            f"pass {shown}=... to from_yaml or --set {shown}=... to the command, "
            "or give it a default under `variables:`",
        )


def _parse_external(value: Any, where: FilePosition, whole: bool) -> YamlValue:
    """A value from the caller or the environment, as if the config had spelled it."""
    if isinstance(value, os.PathLike):
        text = os.fsdecode(value)
        return Scalar(where, text, True, text)
    if isinstance(value, str):
        if whole and value.startswith(("[", "{")) and value.endswith(("]", "}")):
            return parse(value, f"{where.file}, the value given for line {where.line}")
        return Scalar(where, value, external=value)
    if value is None:
        return Scalar(where, "null")
    if type(value) in (bool, int, float):
        return Scalar(where, str(value))
    return PythonValue(where, value)
