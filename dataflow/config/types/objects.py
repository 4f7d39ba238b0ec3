"""The forms of values that YAML has no type for: ops, datasets, functions, arrays and dtypes."""

from __future__ import annotations

import os
import pkgutil
import re
import sys
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np

from dataflow.config.document import Item, Listing, Scalar, Table, is_null
from dataflow.config.errors import ConfigError, FilePosition
from dataflow.config.types import basic
from dataflow.config.types.basic import Form, Json, Scope, Text
from dataflow.errors import printable
from dataflow.storage import locations

DOTTED = r"^\w+([.:]\w+)+$"


def imported(path: str, place: FilePosition, scope: Scope) -> Any:
    """The object at a dotted path. Modules beside the config are found after all others."""
    if not scope.allow_import:
        raise place.error(
            f"{path!r} is a Python path, and importing it would run its code",
            "if you trust this config, load it with allow_import=True or --allow-import",
        )
    if scope.folder and scope.folder not in sys.path:
        sys.path.append(scope.folder)  # It stays, because workers import the module too.
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:
        raise place.error(f"{path!r} cannot be imported: {described(error)}") from error


def described(error: Exception) -> str:
    return printable(f"{type(error).__name__}: {error}")


class Import(Form):
    """`{import: package.name}`, which with `args` is called. It may stand for any argument."""

    wanted = "{import: package.name}"

    def fits(self, item: Item) -> bool:
        if not isinstance(item, Table) or not item.entries.keys() <= {"import", "args"}:
            return False
        return "import" in item.entries and Function().fits(item.entries["import"])

    def convert(self, item: Table, scope: Scope) -> Any:
        found = Function().read(item.entries["import"], scope)
        if "args" not in item.entries:
            return found
        arguments = Anything().read(item.entries["args"], scope)
        try:
            if isinstance(arguments, dict):
                return found(**arguments)
            return found(*arguments) if isinstance(arguments, list) else found(arguments)
        except Exception as error:
            raise item.place.error(f"calling it failed: {described(error)}") from error

    def schema(self) -> Json:
        return basic.record({"import": Function().schema(), "args": {}}, ["import"])


class Function(Form):
    wanted = "a dotted Python path"

    def fits(self, item: Item) -> bool:
        dotted = isinstance(item, Scalar) and re.match(DOTTED, item.text) is not None
        return dotted and basic.number(item) is None

    def convert(self, item: Scalar, scope: Scope) -> Any:
        return imported(item.text, item.place, scope)

    def schema(self) -> Json:
        return {"type": "string", "pattern": DOTTED}


class Anything(Form):
    """For an argument whose annotation says nothing: values are what they look like."""

    wanted = "any value"

    def fits(self, item: Item) -> bool:
        return True

    def convert(self, item: Item, scope: Scope) -> Any:
        if isinstance(item, Listing):
            return basic.ListOf(self).read(item, scope)
        if not isinstance(item, Scalar):
            form = Import() if Import().fits(item) else basic.DictOf(basic.Text(), self)
            return form.read(item, scope)
        if item.null:
            return None
        if item.quoted or re.search(r"^0\d|/", item.text):
            return item.text
        if item.text.lower() in ("true", "false"):
            return item.text.lower() == "true"
        return item.text if (value := basic.number(item)) is None else value

    def schema(self) -> Json:
        return {}


@dataclass
class Nested(Form):
    """An op or a dataset as an argument."""

    kind: str

    def __post_init__(self) -> None:
        self.wanted = "an op" if self.kind == "op" else f"a {self.kind}"

    def fits(self, item: Item) -> bool:
        return self.kind == "op" if isinstance(item, Listing) else not is_null(item)

    def convert(self, item: Item, scope: Scope) -> Any:
        if isinstance(item, Listing):  # As in Python, a list of ops is an op.
            return basic.ListOf(self).read(item, scope)
        return scope.nested(self.kind, item)

    def schema(self) -> Json:
        return basic.reference(self.kind)


class Dtype(basic.Text):
    wanted = "a dtype's name"

    def schema(self) -> Json:
        return {"type": "string"}


class Array(Form):
    """A .npy file, which is mapped and not read; a list; or a mapping that gives the dtype."""

    wanted = "the path of a .npy file, a list, or a mapping of dtype and either values or shape"
    only_npy = True

    def fits(self, item: Item) -> bool:
        if isinstance(item, Table):
            return "values" in item.entries or "shape" in item.entries
        return isinstance(item, Listing) or Location().fits(item)

    def convert(self, item: Item, scope: Scope) -> Any:
        try:
            if isinstance(item, Scalar):
                return _mapped(Location().read(item, scope), item.place)
            if not isinstance(item, Table):
                return np.array(Anything().read(item, scope))
            item.allow(
                "an array has no key", ["dtype", "values" if "values" in item.entries else "shape"]
            )
            parts = Anything().read(item, scope)
            if "values" in parts:
                return np.array(parts["values"], parts.get("dtype"))
            return np.zeros(parts["shape"], parts.get("dtype", "uint8"))
        except (TypeError, ValueError, OverflowError, MemoryError) as error:
            if isinstance(error, ConfigError):
                raise
            raise item.place.error(f"this is no array: {described(error)}") from None

    def schema(self) -> Json:
        keys = {"dtype": {"type": "string"}, "values": {}, "shape": {"type": "array"}}
        return {"anyOf": [{"type": ["string", "array"]}, basic.record(keys)]}


def _mapped(path: str, place: FilePosition) -> Any:
    try:
        return np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise place.error(f"{printable(path)} cannot be read: {error.strerror}") from None
    except ValueError:
        raise place.error(
            f"{printable(path)} is not a .npy file of numbers", "write it with numpy.save"
        ) from None


class Location(Text):
    """A URL or a path. A relative path starts at the config, unless the caller gave its start."""

    wanted = "a path"

    def convert(self, item: Scalar, scope: Scope) -> str:
        if not item.text or "\0" in item.text:
            raise item.place.error(f"{item} is not a path")
        if locations.is_url(item.text) or item.text.startswith("pipe:"):
            return item.text
        path, folder = os.path.expanduser(item.text), scope.folder
        if item.outside and (
            os.path.exists(item.outside) or not os.path.exists(os.path.join(folder, item.outside))
        ):
            folder = ""
        # Windows writes backslashes, and macOS writes accents apart from their letters.
        slashed = path.replace("\\", os.sep)
        spellings = [path, slashed, *(normalize(form, slashed) for form in ("NFC", "NFD"))]
        paths = [os.path.abspath(os.path.join(folder, spelling)) for spelling in spellings]
        if len(set(paths)) == 1:
            return paths[0]
        return next(filter(os.path.lexists, paths), paths[1])
