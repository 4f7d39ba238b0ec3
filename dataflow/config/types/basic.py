"""`ValueType`, and the types that YAML can spell directly: scalars, lists, mappings and unions."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from dataflow.config.document import PythonValue, Scalar, YamlList, YamlMap, YamlValue
from dataflow.config.errors import ConfigError, nearest, suggest

Json = dict[str, Any]

_INTEGER = r"[-+]?\d{1,30}(_\d{1,30})*"
_REAL = r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?"
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Scope:
    """What reading a value needs to know about its config."""

    folder: str  # Where relative paths start.
    allow_import: bool

    def nested(self, kind: str, raw: YamlValue) -> Any:
        """The "op" or the "dataset" that an argument describes."""
        raise NotImplementedError


class ValueType(ABC):
    """How the values of one Python type are spelled in YAML.

    `fits` is a quick look at whether a value is meant as this type, which lets a union choose among
    its members. `convert` reads a value that fits, and may still refuse its parts.
    """

    expected: str  # As in "it must be ...".
    drawn = False  # Whether a tuple is a range, and a list a choice.
    only_npy = False  # Whether the only text that it reads is the path of a .npy file.

    @abstractmethod
    def fits(self, raw: YamlValue) -> bool: ...

    @abstractmethod
    def convert(self, raw: Any, scope: Scope) -> Any: ...

    @abstractmethod
    def schema(self) -> Json: ...

    def read(self, raw: YamlValue, scope: Scope) -> Any:
        if isinstance(raw, PythonValue):
            return raw.value
        if not self.fits(raw):
            raise raw.where.error(f"it must be {self.expected}, not {raw}", self.hint(raw))
        return self.convert(raw, scope)

    def hint(self, raw: YamlValue) -> str | None:
        """The remedy for a value that does not fit, if a common mistake explains it."""
        return None


class Null(ValueType):
    expected = "null"

    def fits(self, raw: YamlValue) -> bool:
        return raw.null or (isinstance(raw, Scalar) and (raw.text, raw.quoted) == ("None", False))

    def convert(self, raw: Scalar, scope: Scope) -> None:
        return None

    def schema(self) -> Json:
        return {"type": "null"}


class Bool(ValueType):
    expected = "true or false"

    def fits(self, raw: YamlValue) -> bool:
        return isinstance(raw, Scalar) and raw.text.strip().lower() in _BOOLEANS

    def convert(self, raw: Scalar, scope: Scope) -> bool:
        return _BOOLEANS[raw.text.strip().lower()]

    def schema(self) -> Json:
        return {"type": "boolean"}


def number(raw: YamlValue) -> int | float | None:
    """The number that a scalar spells: 12, 1_000, 1e-3 or 3/4. Leading zeros mean nothing."""
    if not isinstance(raw, Scalar) or len(raw.text) > 100:
        return None
    text = raw.text.strip().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(_INTEGER, text):
        return int(text)
    if re.fullmatch(_REAL, text):
        return float(text)
    parts = [part.strip() for part in text.split("/")]
    if len(parts) == 2 and all(re.fullmatch(_REAL, part) for part in parts) and float(parts[1]):
        return float(parts[0]) / float(parts[1])
    return None


class Number(ValueType):
    expected = "a number"

    def fits(self, raw: YamlValue) -> bool:
        return number(raw) is not None

    def convert(self, raw: Scalar, scope: Scope) -> Any:
        return number(raw)

    def schema(self) -> Json:
        return {"type": ["number", "string"], "pattern": f"^{_REAL}( */ *{_REAL})?$"}

    def hint(self, raw: YamlValue) -> str | None:
        if isinstance(raw, Scalar) and re.fullmatch(r"[-+]?\d+,\d+", raw.text):
            return "write a decimal point, and no thousands separator"
        return None


class Int(Number):
    expected = "a whole number"

    def fits(self, raw: YamlValue) -> bool:
        return (value := number(raw)) is not None and value % 1 == 0

    def convert(self, raw: Scalar, scope: Scope) -> int:
        return int(super().convert(raw, scope))

    def schema(self) -> Json:
        return {"type": "integer"}


class Text(ValueType):
    expected = "text"

    def fits(self, raw: YamlValue) -> bool:
        return isinstance(raw, Scalar) and bool(raw.text or raw.quoted)

    def convert(self, raw: Scalar, scope: Scope) -> str:
        return raw.text

    def schema(self) -> Json:
        return {"type": ["string", "number", "boolean"]}


class Dtype(Text):
    expected = "a dtype's name"

    def schema(self) -> Json:
        return {"type": "string"}


@dataclass
class Choice(ValueType):
    options: tuple[Any, ...]

    def __post_init__(self) -> None:
        self.expected = "one of " * (len(self.options) > 1) + ", ".join(map(repr, self.options))
        self._spelled = {str(option).lower(): option for option in self.options}

    def fits(self, raw: YamlValue) -> bool:
        return isinstance(raw, Scalar) and raw.text.strip().lower() in self._spelled

    def convert(self, raw: Scalar, scope: Scope) -> Any:
        return self._spelled[raw.text.strip().lower()]

    def schema(self) -> Json:
        return {"enum": list(self.options)}

    def hint(self, raw: YamlValue) -> str | None:
        if isinstance(raw, Scalar) and (close := nearest(raw.text, map(str, self.options))):
            return suggest(raw.text, [close])
        return None


class ListOf(ValueType):
    """A list of any length."""

    expected = "a list"

    def __init__(self, each: ValueType, make: type[Any] = list) -> None:
        self.each, self.make = each, make

    def fits(self, raw: YamlValue) -> bool:
        return isinstance(raw, YamlList)

    def convert(self, raw: YamlList, scope: Scope) -> Any:
        return self.make(self.each.read(part, scope) for part in raw.items)

    def schema(self) -> Json:
        return {"type": "array", "items": or_variable(self.each)}

    def hint(self, raw: YamlValue) -> str | None:
        if isinstance(raw, Scalar) and ("," in raw.text or raw.text.startswith("(")):
            return "write a list in square brackets, as in [1, 2]"
        return None


class TupleOf(ListOf):
    """A tuple of a known length."""

    def __init__(self, parts: list[ValueType]) -> None:
        self.parts = parts
        self.expected = f"a list of {len(parts)}"

    def fits(self, raw: YamlValue) -> bool:
        return isinstance(raw, YamlList) and len(raw.items) == len(self.parts)

    def convert(self, raw: YamlList, scope: Scope) -> Any:
        return tuple(f.read(part, scope) for f, part in zip(self.parts, raw.items, strict=True))

    def schema(self) -> Json:
        items, count = [or_variable(part) for part in self.parts], len(self.parts)
        return {"type": "array", "items": items, "minItems": count, "maxItems": count}


@dataclass
class DictOf(ValueType):
    keys: ValueType
    values: ValueType
    expected = "a mapping"

    def fits(self, raw: YamlValue) -> bool:
        return isinstance(raw, YamlMap)

    def convert(self, raw: YamlMap, scope: Scope) -> dict[Any, Any]:
        return {
            self.keys.read(Scalar(value.where, key, True), scope): self.values.read(value, scope)
            for key, value in raw.entries.items()
        }

    def schema(self) -> Json:
        return {"type": "object", "additionalProperties": or_variable(self.values)}


class Drawn(ValueType):
    """A number that may be drawn for each sample.

    In Python a tuple is a range and a list is a choice. YAML has no tuples, so it names the two.
    """

    expected = "a number, {range: [low, high]} or {choice: [a, b, ...]}"
    drawn = True
    _members: ClassVar = {"range": TupleOf([Number(), Number()]), "choice": ListOf(Number())}

    def fits(self, raw: YamlValue) -> bool:
        if isinstance(raw, YamlMap):
            return len(raw.entries) == 1 and raw.entries.keys() <= self._members.keys()
        return Number().fits(raw)

    def convert(self, raw: Scalar | YamlMap, scope: Scope) -> Any:
        if isinstance(raw, Scalar):
            return number(raw)
        ((key, value),) = raw.entries.items()
        return self._members[key].read(value, scope)

    def schema(self) -> Json:
        forms = [object_schema({key: or_variable(t)}, [key]) for key, t in self._members.items()]
        return {"anyOf": [Number().schema(), *forms]}

    def hint(self, raw: YamlValue) -> str | None:
        if isinstance(raw, YamlList):
            return "say whether the list is a uniform range or an equal choice"
        if isinstance(raw, YamlMap) and len(raw.entries) == 1:
            return suggest(next(iter(raw.entries)), self._members)
        return Number().hint(raw)


class AnyOf(ValueType):
    """A union. The first member that can read a value does."""

    def __init__(self, members: list[ValueType]) -> None:
        # Text goes last since it fits any scalar, and Number before Int so that 1.0 stays a float.
        ranks: dict[type, int] = {Choice: -3, Null: -2, Number: -1}
        self.members = sorted(
            members, key=lambda member: ranks.get(type(member), isinstance(member, Text))
        )
        self.drawn = any(member.drawn for member in members)
        self.expected = " or ".join(dict.fromkeys(member.expected for member in members))

    def fits(self, raw: YamlValue) -> bool:
        return any(member.fits(raw) for member in self.members)

    def convert(self, raw: YamlValue, scope: Scope) -> Any:
        fitting = [member for member in self.members if member.fits(raw)]
        if isinstance(raw, Scalar):
            if raw.quoted:
                fitting.sort(key=lambda member: not isinstance(member, Choice | Text))
            fitting.sort(key=lambda member: member.only_npy != raw.text.endswith(".npy"))
        errors = []
        for member in fitting:
            try:
                return member.convert(raw, scope)
            except ConfigError as error:
                errors.append(error)
        raise errors[0]

    def schema(self) -> Json:
        return {"anyOf": [member.schema() for member in self.members]}

    def hint(self, raw: YamlValue) -> str | None:
        return next(filter(None, (member.hint(raw) for member in self.members)), None)


def or_variable(value_type: ValueType) -> Json:
    """The schema of a value of this type, or of a `${variable}` in its place."""
    schema = value_type.schema()
    return {"anyOf": [*schema.get("anyOf", [schema]), reference("variable")]}


def reference(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}


def object_schema(properties: Json, required: list[str] | None = None) -> Json:
    """The schema of a mapping with these keys and no others."""
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "required": required} if required else schema
