"""Calls a source, a step or an op with the arguments that a config gives it."""

from __future__ import annotations

import inspect
import re
import sys
import traceback
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from dataflow.config.document import PythonValue, YamlList, YamlMap, YamlValue
from dataflow.config.errors import ConfigError, FilePosition, describe_error, shorten
from dataflow.config.types import basic, objects
from dataflow.config.types.basic import Scope, ValueType
from dataflow.config.types.from_annotation import type_for
from dataflow.errors import DataflowError

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Parameter:
    """One argument of a `Call`, and how its value is read."""

    name: str
    type: ValueType
    default: Any = REQUIRED
    variadic: bool = False  # It is `*name` in Python, and a list in YAML.

    def read(self, raw: YamlValue, scope: Scope) -> Any:
        if objects.Import().fits(raw):
            return objects.Import().read(raw, scope)
        if self.variadic and not isinstance(raw, YamlList | PythonValue):
            raw = YamlList(raw.where, [raw])
        return self.type.read(raw, scope)


@dataclass(frozen=True)
class Call:
    """A class or a function that a config may name.

    The config writes `Name`, `Name: first argument` or `Name: {argument: value}`.
    """

    name: str
    function: Callable[..., Any]
    method: bool = False  # The caller supplies the first argument, such as `self`.
    extra: tuple[Parameter, ...] = ()  # Arguments that exist only in YAML.

    @classmethod
    def of_op(cls, name: str, function: Callable[..., Any], arguments: YamlValue) -> Call:
        """The call for a user's op. A function's first argument is the image, unless the config
        gives it: then the function is taken to make an op."""
        if isinstance(function, type) or not isinstance(arguments, YamlMap):
            return cls(name, function)
        first = cls(name, function).first
        if first is None or first.default is not REQUIRED or first.name in arguments.entries:
            return cls(name, function)
        return _Partial(name, function, method=True)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The parameters by name, with `**kwargs` under "**". Private keywords are left out."""
        try:
            listed = list(inspect.signature(self.function).parameters.values())[self.method :]
        except (TypeError, ValueError):  # Some C functions have no signature.
            return {"**": Parameter("more", objects.Anything(), None)}
        found = {}
        for parameter in listed:
            name, hint = parameter.name, resolve_annotation(parameter.annotation, self.function)
            if parameter.kind is parameter.VAR_POSITIONAL:
                found[name] = Parameter(name, basic.ListOf(type_for(hint)), (), True)
            elif parameter.kind is parameter.VAR_KEYWORD:
                found["**"] = Parameter(name, type_for(hint), None)
            elif not (name.startswith("_") and parameter.kind is parameter.KEYWORD_ONLY):
                found[name] = Parameter(name, type_for(hint), parameter.default)
        return {**found, **{parameter.name: parameter for parameter in self.extra}}

    @property
    def named(self) -> dict[str, Parameter]:
        return {name: parameter for name, parameter in self.parameters.items() if name != "**"}

    @property
    def required(self) -> list[str]:
        return [name for name, parameter in self.named.items() if parameter.default is REQUIRED]

    @property
    def first(self) -> Parameter | None:
        """The argument that may be given without its name."""
        return self.named.get(next(iter(self.parameters), "**"))

    def read(self, raw: YamlValue, scope: Scope) -> dict[str, Any]:
        """The arguments in `raw` by name, as Python values."""
        entries = self.entries(raw)
        if "**" not in self.parameters:
            for name, value in entries.items():
                if name not in self.parameters:
                    raise self._no_argument(name, value.where)
        for name, parameter in self.named.items():
            if parameter.default is REQUIRED and name not in entries:
                shown = ", ".join(f"{needed}: ..." for needed in self.required)
                raise raw.where.error(
                    f"{self.name} needs the argument {name!r}",
                    f"write `{self.name}: {{{shown}}}`, where {name} is {parameter.type.expected}",
                )
        return {
            name: (self.named.get(name) or self.parameters["**"]).read(value, scope)
            for name, value in entries.items()
        }

    def _no_argument(self, name: str, where: FilePosition) -> ConfigError:
        what = f"{self.name} has no argument"
        if (before := name.partition(":")[0]) in self.named:
            return where.error(f"{what} {shorten(name)!r}", f"put a space after `{before}:`")
        drawn = ["range", "choice"] if self.first and self.first.type.drawn else []
        return where.unknown(what, name, [*self.named, *drawn])

    def entries(self, raw: YamlValue) -> Mapping[str, YamlValue]:
        """The arguments in `raw` by name, whichever of the three spellings it uses."""
        first = self.first
        # YAML's null, `~`, is the home folder where a path is expected.
        home = first and isinstance(first.type, objects.PathOrUrl) and first.type.fits(raw)
        if raw.null and not home:
            return {}
        if isinstance(raw, YamlMap):
            names_arguments = not raw.entries or raw.entries.keys() & self.named.keys()
            if names_arguments or first is None or not self._is_first_argument(first, raw):
                return raw.entries
        if basic.Bool().fits(raw) and not (first and first.type.fits(raw)) and not self.required:
            raise self._no_switch(raw)
        if first is None:
            names = ", ".join(self.named)
            raise raw.where.error(
                f"{self.name} takes {'named' if self.parameters else 'no'} arguments, not {raw}",
                f"name them: {names}" if names else None,
            )
        return {first.name: raw}

    def _no_switch(self, raw: YamlValue) -> ConfigError:
        return raw.where.error(
            f"{self.name} is not switched on or off with {raw}: it applies wherever it is listed",
            f"write just `{self.name}`, with no colon and no value, or remove it to do without",
        )

    def _is_first_argument(self, first: Parameter, raw: YamlMap) -> bool:
        """Whether a mapping with none of the arguments' names is the first argument."""
        value_type = first.type
        if first.variadic and isinstance(value_type, basic.ListOf):
            value_type = value_type.each
        return objects.Import().fits(raw) or (value_type.fits(raw) and "**" not in self.parameters)

    def run(self, raw: YamlValue, scope: Scope, *leading: Any) -> Any:
        """Read the arguments in `raw`, and call the function with them after `leading`."""
        return self.invoke(self.read(raw, scope), raw, *leading)

    def invoke(self, values: dict[str, Any], raw: YamlValue, *leading: Any) -> Any:
        """Call the function with `values`, which were read from `raw`. Its errors get a line."""
        try:
            return self._call(values, leading)
        except ConfigError:
            raise
        except DataflowError as error:
            culprit = self.entries(raw).get(self._argument_at_fault(error, values, leading), raw)
            raise culprit.where.error(error.reason, error.remedy) from None
        except Exception as error:
            raise raw.where.error(f"{self.name} failed: {describe_error(error)}") from error

    def _call(self, values: dict[str, Any], leading: tuple[Any, ...]) -> Any:
        positional, named = list(leading), dict(values)
        if any(parameter.variadic for parameter in self.named.values()):
            for name, parameter in self.named.items():
                value = named.pop(name, parameter.default)
                positional += value if parameter.variadic else [value]
                if parameter.variadic:
                    break
        return self.function(*positional, **named)

    def _argument_at_fault(
        self, error: DataflowError, values: dict[str, Any], leading: tuple[Any, ...]
    ) -> str:
        """The argument that the error carries; or an optional one without which the same `raise`
        is not reached; or the only required one; or else ""."""
        if error.argument in values:
            return error.argument
        variadic = [name for name, parameter in self.named.items() if parameter.variadic]
        required = [name for name in values if name in (*self.required, *variadic)]
        for name in (name for name in values if name not in required):
            try:
                self._call({key: values[key] for key in values if key != name}, leading)
            except Exception as other:
                if _raised_at(other) == _raised_at(error):
                    continue
            return name
        return required[0] if len(required) == 1 else ""


class _Partial(Call):
    """A function of the image, with values for its further arguments."""

    def run(self, raw: YamlValue, scope: Scope, *leading: Any) -> Any:
        return partial(self.function, **self.read(raw, scope))


def _raised_at(error: Exception) -> traceback.FrameSummary:
    return traceback.extract_tb(error.__traceback__)[-1]


def resolve_annotation(annotation: Any, owner: Any) -> Any:
    """An annotation as a type. One that cannot be resolved becomes `Any`."""

    # One at a time, so that a name that is missing spoils no other argument's type.
    def holder() -> None: ...

    holder.__annotations__ = {"value": annotation}
    for scope in getattr(owner, "__mro__", [owner]):
        names = vars(sys.modules[scope.__module__]) if scope.__module__ in sys.modules else {}
        try:
            return typing.get_type_hints(holder, names, include_extras=True)["value"]
        except (NameError, TypeError, AttributeError):
            continue
    return Any


def parse_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The first paragraph, and the description of each argument under `Args:`."""
    text = inspect.getdoc(function) or ""
    section = re.search(r"^Args:\n((?: .*\n?)*)", text, re.MULTILINE)
    entries = re.findall(r"(?m)^    (\S.*?): (.*(?:\n     .*)*)", section[1] if section else "")
    described = {name: about for names, about in entries for name in re.findall(r"\w+", names)}
    summary = re.split(r"\n\n|\nArgs:", text)[0]
    return " ".join(summary.split()), {k: " ".join(v.split()) for k, v in described.items()}
