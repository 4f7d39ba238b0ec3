"""The form that a value of each type has in YAML: how it is read, and its JSON Schema."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dataflow.config.document import Given, Item, Listing, Scalar, Table
from dataflow.config.errors import ConfigError, nearest, suggestion

Json = dict[str, Any]

_WHOLE = r"[-+]?\d{1,30}(_\d{1,30})*"
_REAL = r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?"
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Scope:
    """What the values of one file are read against."""

    folder: str = ""
    allow_import: bool = False

    def nested(self, kind: str, item: Item) -> Any:
        """The "op" or the "dataset" that an argument describes."""
        raise NotImplementedError


class Form(ABC):
    """`fits` tells by its outline whether an item is meant as this form; `convert` reads it."""

    wanted: str  # As in "it must be ...".
    drawn = False  # Whether a tuple is a range, and a list a choice.
    only_npy = False  # Whether the only text that it reads is the path of a .npy file.

    @abstractmethod
    def fits(self, item: Item) -> bool: ...

    @abstractmethod
    def convert(self, item: Any, scope: Scope) -> Any: ...

    @abstractmethod
    def schema(self) -> Json: ...

    def read(self, item: Item, scope: Scope) -> Any:
        if isinstance(item, Given):
            return item.value
        if not self.fits(item):
            raise item.place.error(f"it must be {self.wanted}, not {item}", self.hint(item))
        return self.convert(item, scope)

    def hint(self, item: Item) -> str | None:
        """The way out for an item that does not fit."""
        return None


class Null(Form):
    wanted = "null"

    def fits(self, item: Item) -> bool:
        return isinstance(item, Scalar) and (
            item.null or (item.text, item.quoted) == ("None", False)
        )

    def convert(self, item: Scalar, scope: Scope) -> None:
        return None

    def schema(self) -> Json:
        return {"type": "null"}


class Flag(Form):
    wanted = "true or false"

    def fits(self, item: Item) -> bool:
        return isinstance(item, Scalar) and item.text.strip().lower() in _FLAGS

    def convert(self, item: Scalar, scope: Scope) -> bool:
        return _FLAGS[item.text.strip().lower()]

    def schema(self) -> Json:
        return {"type": "boolean"}


def number(item: Item) -> int | float | None:
    """The number that an item spells: 12, 1_000, 1e-3 or 3/4. Leading zeros mean nothing."""
    if not isinstance(item, Scalar) or len(item.text) > 100:
        return None
    text = item.text.strip().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(_WHOLE, text):
        return int(text)
    if re.fullmatch(_REAL, text):
        return float(text)
    parts = [part.strip() for part in text.split("/")]
    if len(parts) == 2 and all(re.fullmatch(_REAL, part) for part in parts) and float(parts[1]):
        return float(parts[0]) / float(parts[1])
    return None


class Number(Form):
    wanted = "a number"

    def fits(self, item: Item) -> bool:
        return number(item) is not None

    def convert(self, item: Scalar, scope: Scope) -> Any:
        return number(item)

    def schema(self) -> Json:
        return {"type": ["number", "string"], "pattern": f"^{_REAL}( */ *{_REAL})?$"}

    def hint(self, item: Item) -> str | None:
        if isinstance(item, Scalar) and re.fullmatch(r"[-+]?\d+,\d+", item.text):
            return "write a decimal point, and no thousands separator"
        return None


class Int(Number):
    wanted = "a whole number"

    def fits(self, item: Item) -> bool:
        return (value := number(item)) is not None and value % 1 == 0

    def convert(self, item: Scalar, scope: Scope) -> int:
        return int(super().convert(item, scope))

    def schema(self) -> Json:
        return {"type": "integer"}


class Text(Form):
    wanted = "text"

    def fits(self, item: Item) -> bool:
        return isinstance(item, Scalar) and bool(item.text or item.quoted)

    def convert(self, item: Scalar, scope: Scope) -> str:
        return item.text

    def schema(self) -> Json:
        return {"type": ["string", "number", "boolean"]}


@dataclass
class Choice(Form):
    options: tuple[Any, ...]

    def __post_init__(self) -> None:
        self.wanted = "one of " * (len(self.options) > 1) + ", ".join(map(repr, self.options))
        self._spelled = {str(option).lower(): option for option in self.options}

    def fits(self, item: Item) -> bool:
        return isinstance(item, Scalar) and item.text.strip().lower() in self._spelled

    def convert(self, item: Scalar, scope: Scope) -> Any:
        return self._spelled[item.text.strip().lower()]

    def schema(self) -> Json:
        return {"enum": list(self.options)}

    def hint(self, item: Item) -> str | None:
        if isinstance(item, Scalar) and (close := nearest(item.text, map(str, self.options))):
            return suggestion(item.text, [close])
        return None


class ListOf(Form):
    """A list of any length."""

    wanted = "a list"

    def __init__(self, each: Form, make: type[Any] = list) -> None:
        self.each, self.make = each, make

    def fits(self, item: Item) -> bool:
        return isinstance(item, Listing)

    def convert(self, item: Listing, scope: Scope) -> Any:
        return self.make(self.each.read(part, scope) for part in item.items)

    def schema(self) -> Json:
        return {"type": "array", "items": or_variable(self.each)}

    def hint(self, item: Item) -> str | None:
        if isinstance(item, Scalar) and ("," in item.text or item.text.startswith("(")):
            return "write a list in square brackets, as in [1, 2]"
        return None


class Fixed(ListOf):
    """A tuple of a known length."""

    def __init__(self, parts: list[Form]) -> None:
        self.parts = parts
        self.wanted = f"a list of {len(parts)}"

    def fits(self, item: Item) -> bool:
        return isinstance(item, Listing) and len(item.items) == len(self.parts)

    def convert(self, item: Listing, scope: Scope) -> Any:
        return tuple(f.read(part, scope) for f, part in zip(self.parts, item.items, strict=True))

    def schema(self) -> Json:
        items, count = [or_variable(part) for part in self.parts], len(self.parts)
        return {"type": "array", "items": items, "minItems": count, "maxItems": count}


@dataclass
class DictOf(Form):
    keys: Form
    values: Form
    wanted = "a mapping"

    def fits(self, item: Item) -> bool:
        return isinstance(item, Table)

    def convert(self, item: Table, scope: Scope) -> dict[Any, Any]:
        return {
            self.keys.read(Scalar(value.place, key, True), scope): self.values.read(value, scope)
            for key, value in item.entries.items()
        }

    def schema(self) -> Json:
        return {"type": "object", "additionalProperties": or_variable(self.values)}


class Drawn(Form):
    """A number that may be drawn for each sample. YAML has no tuples to tell a range by."""

    wanted = "a number, {range: [low, high]} or {choice: [a, b, ...]}"
    drawn = True

    def __init__(self) -> None:
        self._forms: Mapping[str, Form] = {
            "range": Fixed([Number(), Number()]),
            "choice": ListOf(Number()),
        }

    def fits(self, item: Item) -> bool:
        if isinstance(item, Table):
            return len(item.entries) == 1 and item.entries.keys() <= self._forms.keys()
        return Number().fits(item)

    def convert(self, item: Scalar | Table, scope: Scope) -> Any:
        if isinstance(item, Scalar):
            return number(item)
        ((key, value),) = item.entries.items()
        return self._forms[key].read(value, scope)

    def schema(self) -> Json:
        forms = [record({key: or_variable(form)}, [key]) for key, form in self._forms.items()]
        return {"anyOf": [Number().schema(), *forms]}

    def hint(self, item: Item) -> str | None:
        if isinstance(item, Listing):
            return "say whether the list is a uniform range or an equal choice"
        if isinstance(item, Table) and len(item.entries) == 1:
            return suggestion(next(iter(item.entries)), self._forms)
        return Number().hint(item)


class AnyOf(Form):
    """The first of several forms that reads an item."""

    def __init__(self, forms: list[Form]) -> None:
        # Text fits any scalar, and Whole would turn 1.0 into an int.
        ranks: dict[type, int] = {Choice: -3, Null: -2, Number: -1}
        self.forms = sorted(forms, key=lambda form: ranks.get(type(form), isinstance(form, Text)))
        self.drawn = any(form.drawn for form in forms)
        self.wanted = " or ".join(dict.fromkeys(form.wanted for form in forms))

    def fits(self, item: Item) -> bool:
        return any(form.fits(item) for form in self.forms)

    def convert(self, item: Item, scope: Scope) -> Any:
        fitting = [form for form in self.forms if form.fits(item)]
        if isinstance(item, Scalar) and item.quoted:
            fitting.sort(key=lambda form: not isinstance(form, Choice | Text))
        if isinstance(item, Scalar):
            fitting.sort(key=lambda form: form.only_npy != item.text.endswith(".npy"))
        errors = []
        for form in fitting:
            try:
                return form.convert(item, scope)
            except ConfigError as error:
                errors.append(error)
        raise errors[0]

    def schema(self) -> Json:
        return {"anyOf": [form.schema() for form in self.forms]}

    def hint(self, item: Item) -> str | None:
        return next(filter(None, (form.hint(item) for form in self.forms)), None)


def or_variable(form: Form) -> Json:
    schema = form.schema()
    return {"anyOf": [*schema.get("anyOf", [schema]), reference("variable")]}


def reference(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}


def record(properties: Json, required: list[str] | None = None) -> Json:
    """The schema of a mapping with these keys and no others."""
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "required": required} if required else schema
