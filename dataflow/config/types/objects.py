"""Types whose values refer to something outside the config: Python objects, ops and files."""

from __future__ import annotations

import os
import pkgutil
import re
import sys
from dataclasses import dataclass, replace
from typing import Any
from unicodedata import normalize

import numpy as np

from dataflow.config.document import Scalar, YamlList, YamlMap, YamlValue
from dataflow.config.errors import ConfigError, FilePosition, describe_error
from dataflow.config.types import basic
from dataflow.config.types.basic import Json, Scope, Text, ValueType
from dataflow.errors import printable
from dataflow.storage import locations

DOTTED = r"^\w+([.:]\w+)+$"


def import_object(path: str, where: FilePosition, scope: Scope) -> Any:
    """The object at a dotted path. Modules beside the config are found after all others."""
    if not scope.allow_import:
        raise where.error(
            f"{path!r} is a Python path, and importing it would run its code",
            "if you trust this config, load it with allow_import=True or --allow-import",
        )
    if scope.folder and scope.folder not in sys.path:
        sys.path.append(scope.folder)  # Never removed: workers import the module too.
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:
        raise where.error(f"{path!r} cannot be imported: {describe_error(error)}") from error


class Import(ValueType):
    """`{import: package.name}`, which may stand for any argument. With `args`, it is called."""

    expected = "{import: package.name}"

    def fits(self, raw: YamlValue) -> bool:
        if not isinstance(raw, YamlMap) or not raw.entries.keys() <= {"import", "args"}:
            return False
        return "import" in raw.entries and Function().fits(raw.entries["import"])

    def convert(self, raw: YamlMap, scope: Scope) -> Any:
        found = Function().read(raw.entries["import"], scope)
        if "args" not in raw.entries:
            return found
        arguments = Anything().read(raw.entries["args"], scope)
        try:
            if isinstance(arguments, dict):
                return found(**arguments)
            return found(*arguments) if isinstance(arguments, list) else found(arguments)
        except Exception as error:
            raise raw.where.error(f"calling it failed: {describe_error(error)}") from error

    def schema(self) -> Json:
        return basic.object_schema({"import": Function().schema(), "args": {}}, ["import"])


class Function(ValueType):
    """A function or a class, by its dotted path."""

    expected = "a dotted Python path"

    def fits(self, raw: YamlValue) -> bool:
        dotted = isinstance(raw, Scalar) and re.match(DOTTED, raw.text) is not None
        return dotted and basic.number(raw) is None

    def convert(self, raw: Scalar, scope: Scope) -> Any:
        return import_object(raw.text, raw.where, scope)

    def schema(self) -> Json:
        return {"type": "string", "pattern": DOTTED}


class Anything(ValueType):
    """For an argument with no usable annotation: a value has the type that it looks like."""

    expected = "any value"

    def fits(self, raw: YamlValue) -> bool:
        return True

    def convert(self, raw: YamlValue, scope: Scope) -> Any:
        if isinstance(raw, YamlList):
            return basic.ListOf(self).read(raw, scope)
        if not isinstance(raw, Scalar):
            return (Import() if Import().fits(raw) else basic.DictOf(Text(), self)).read(raw, scope)
        if raw.null:
            return None
        if raw.quoted or re.search(r"^0\d|/", raw.text):
            return raw.text  # 010 and 3/4 are more likely names than numbers.
        if raw.text.lower() in ("true", "false"):
            return raw.text.lower() == "true"
        return raw.text if (value := basic.number(raw)) is None else value

    def schema(self) -> Json:
        return {}


@dataclass
class Nested(ValueType):
    """An op or a dataset as an argument."""

    kind: str

    def __post_init__(self) -> None:
        self.expected = "an op" if self.kind == "op" else f"a {self.kind}"

    def fits(self, raw: YamlValue) -> bool:
        return self.kind == "op" if isinstance(raw, YamlList) else not raw.null

    def convert(self, raw: YamlValue, scope: Scope) -> Any:
        if isinstance(raw, YamlList):  # As in Python, a list of ops is an op.
            return basic.ListOf(self).read(raw, scope)
        return scope.nested(self.kind, raw)

    def schema(self) -> Json:
        return basic.reference(self.kind)


class PathOrUrl(Text):
    """A URL or a path. A relative path starts at the config's folder.

    One that begins with a value from the caller or the environment starts at the working directory
    instead, as a shell completes it, unless it exists only beside the config.
    """

    expected = "a path"

    def convert(self, raw: Scalar, scope: Scope) -> str:
        if not raw.text or "\0" in raw.text:
            raise raw.where.error(f"{raw} is not a path")
        if len(joined := locations.split_joined(raw.text)) > 1:
            first, *others = joined
            parts = [replace(raw, text=first), *(replace(raw, text=t, external="") for t in others)]
            return "::".join(self.convert(part, scope) for part in parts)
        if locations.is_url(raw.text) or raw.text.startswith("pipe:"):
            return raw.text
        path, folder = os.path.expanduser(raw.text), scope.folder
        beside_config = os.path.join(folder, raw.external)
        if raw.external and (os.path.exists(raw.external) or not os.path.exists(beside_config)):
            folder = ""
        # Windows writes backslashes, and macOS writes accents apart from their letters.
        slashed = path.replace("\\", os.sep)
        spellings = [path, slashed, *(normalize(form, slashed) for form in ("NFC", "NFD"))]
        paths = [os.path.abspath(os.path.join(folder, spelling)) for spelling in spellings]
        if len(set(paths)) == 1:
            return paths[0]
        return next(filter(os.path.lexists, paths), paths[1])


class Array(ValueType):
    """A .npy file, which is memory-mapped; a list; or a mapping that gives the dtype."""

    expected = "the path of a .npy file, a list, or a mapping of dtype and either values or shape"
    only_npy = True

    def fits(self, raw: YamlValue) -> bool:
        if isinstance(raw, YamlMap):
            return "values" in raw.entries or "shape" in raw.entries
        return isinstance(raw, YamlList) or PathOrUrl().fits(raw)

    def convert(self, raw: YamlValue, scope: Scope) -> Any:
        try:
            if isinstance(raw, Scalar):
                return _map_npy(PathOrUrl().read(raw, scope), raw.where)
            if not isinstance(raw, YamlMap):
                return np.array(Anything().read(raw, scope))
            content = "values" if "values" in raw.entries else "shape"
            raw.check_keys("an array has no key", ["dtype", content])
            parts = Anything().read(raw, scope)
            if "values" in parts:
                return np.array(parts["values"], parts.get("dtype"))
            return np.zeros(parts["shape"], parts.get("dtype", "uint8"))
        except ConfigError:
            raise
        except (TypeError, ValueError, OverflowError, MemoryError) as error:
            raise raw.where.error(f"this is no array: {describe_error(error)}") from None

    def schema(self) -> Json:
        keys = {"dtype": {"type": "string"}, "values": {}, "shape": {"type": "array"}}
        return {"anyOf": [{"type": ["string", "array"]}, basic.object_schema(keys)]}


def _map_npy(path: str, where: FilePosition) -> Any:
    try:
        return np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise where.error(f"{printable(path)} cannot be read: {error.strerror}") from None
    except ValueError:
        reason = f"{printable(path)} is not a .npy file of numbers"
        raise where.error(reason, "write it with numpy.save") from None
