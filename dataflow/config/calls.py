"""A source, a step or an op as something that a config calls with arguments."""

from __future__ import annotations

import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from dataflow.config.document import Given, Item, Listing, Table, is_null
from dataflow.config.errors import ConfigError, FilePosition, shortened
from dataflow.config.types import basic, objects
from dataflow.config.types.basic import Form, Json, Scope
from dataflow.config.types.from_annotation import form_of
from dataflow.config.types.objects import Location
from dataflow.errors import DataflowError

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Parameter:
    name: str
    form: Form
    default: Any = REQUIRED
    spread: bool = False  # It is `*name` in Python, and a list in YAML.

    def read(self, item: Item, scope: Scope) -> Any:
        if objects.Import().fits(item):
            return objects.Import().read(item, scope)
        if self.spread and not isinstance(item, Listing | Given):
            item = Listing(item.place, [item])
        return self.form.read(item, scope)

    def schema(self) -> Json:
        schema = basic.or_variable(self.form)
        schema["anyOf"].append(basic.reference("import"))
        if self.spread and isinstance(self.form, basic.ListOf):
            schema["anyOf"].append(self.form.each.schema())
        if self.default is None or isinstance(self.default, str | int | float):
            schema["default"] = self.default
        return schema


@dataclass(frozen=True)
class Call:
    """Spelled `Name`, `Name: first argument` or `Name: {argument: value}`."""

    name: str
    target: Callable[..., Any]
    method: bool = False  # Its first argument is not the config's to give.
    extra: tuple[Parameter, ...] = ()  # Arguments that the config has and the target lacks.

    @classmethod
    def of_op(cls, name: str, target: Callable[..., Any], arguments: Item) -> Call:
        """A function whose first argument is not among the named ones takes the image there."""
        if isinstance(target, type) or not isinstance(arguments, Table):
            return cls(name, target)
        first = cls(name, target).first
        if first is None or first.default is not REQUIRED or first.name in arguments.entries:
            return cls(name, target)
        return _Partial(name, target, method=True)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """By name. `**more` is under the name "**"."""
        try:
            listed = list(inspect.signature(self.target).parameters.values())[self.method :]
        except (TypeError, ValueError):  # Some C functions do not tell.
            return {"**": Parameter("more", objects.Anything(), None)}
        found = {}
        for parameter in listed:
            form = form_of(resolved(parameter.annotation, self.target))
            if parameter.kind is parameter.VAR_POSITIONAL:
                found[parameter.name] = Parameter(parameter.name, basic.ListOf(form), (), True)
            elif parameter.kind is parameter.VAR_KEYWORD:
                found["**"] = Parameter(parameter.name, form, None)
            else:
                found[parameter.name] = Parameter(parameter.name, form, parameter.default)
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
        name = next(iter(self.parameters), "**")
        return self.named.get(name)

    def read(self, item: Item, scope: Scope) -> tuple[dict[str, Any], dict[str, FilePosition]]:
        """The arguments by name, and where each stands."""
        entries = self._entries(item)
        if "**" not in self.parameters:
            for name, value in entries.items():
                if name not in self.parameters:
                    raise self._no_argument(name, value.place)
        for name, parameter in self.named.items():
            if parameter.default is REQUIRED and name not in entries:
                shown = ", ".join(f"{needed}: ..." for needed in self.required)
                raise item.place.error(
                    f"{self.name} needs the argument {name!r}",
                    f"write `{self.name}: {{{shown}}}`, where {name} is {parameter.form.wanted}",
                )
        values = {
            name: (self.named.get(name) or self.parameters["**"]).read(value, scope)
            for name, value in entries.items()
        }
        return values, {name: value.place for name, value in entries.items()}

    def _no_argument(self, name: str, place: FilePosition) -> ConfigError:
        what = f"{self.name} has no argument"
        if (before := name.partition(":")[0]) in self.named:
            return place.error(f"{what} {shortened(name)!r}", f"put a space after `{before}:`")
        drawn = ["range", "choice"] if self.first and self.first.form.drawn else []
        return place.unknown(what, name, [*self.named, *drawn])

    def _entries(self, item: Item) -> Mapping[str, Item]:
        first = self.first
        home = first and isinstance(first.form, Location) and first.form.fits(item)  # `~`
        if is_null(item) and not home:
            return {}
        if isinstance(item, Table):
            spoken_for = not item.entries or item.entries.keys() & self.named.keys()
            if spoken_for or first is None or not self._takes_whole(first, item):
                return item.entries
        if first is None:
            names = ", ".join(self.named)
            raise item.place.error(
                f"{self.name} takes {'named' if self.parameters else 'no'} arguments, not {item}",
                f"name them: {names}" if names else None,
            )
        return {first.name: item}

    def _takes_whole(self, first: Parameter, item: Table) -> bool:
        """Whether a mapping with none of the arguments' names is the first argument."""
        form = (
            first.form.each if first.spread and isinstance(first.form, basic.ListOf) else first.form
        )
        return objects.Import().fits(item) or (form.fits(item) and "**" not in self.parameters)

    def run(self, item: Item, scope: Scope, *subject: Any) -> Any:
        values, places = self.read(item, scope)
        return self.invoke(values, places, item.place, *subject)

    def invoke(
        self,
        values: dict[str, Any],
        places: Mapping[str, FilePosition],
        place: FilePosition,
        *subject: Any,
    ) -> Any:
        """Call the target. Its complaint gets the place of the argument that it names."""
        positional, named = list(subject), dict(values)
        if any(parameter.spread for parameter in self.named.values()):
            for name, parameter in self.named.items():
                value = named.pop(name, parameter.default)
                positional += value if parameter.spread else [value]
                if parameter.spread:
                    break
        try:
            return self.target(*positional, **named)
        except ConfigError:
            raise
        except DataflowError as error:
            words = error.reason.replace(",", " ").split()[:4]
            blamed = next((places[word] for word in words if word in places), place)
            raise blamed.error(error.reason, error.remedy) from None
        except Exception as error:
            raise place.error(f"{self.name} failed: {objects.described(error)}") from error

    @property
    def summary(self) -> str:
        return " ".join((inspect.getdoc(self.target) or "").split("\n\n")[0].split())

    def schema(self) -> Json:
        """The schema of what follows the name."""
        required = self.required
        table = basic.record({name: p.schema() for name, p in self.named.items()}, required)
        if "**" in self.parameters:
            table["additionalProperties"] = self.parameters["**"].schema()
        options = [table] if required else [table, {"type": "null"}]
        if self.first is not None and set(required) <= {self.first.name}:
            options += self.first.schema()["anyOf"]
        return {"description": self.summary, "anyOf": options}


class _Partial(Call):
    """A function of the image, with values for its further arguments."""

    def run(self, item: Item, scope: Scope, *subject: Any) -> Any:
        return partial(self.target, **self.read(item, scope)[0])


def resolved(annotation: Any, owner: Any) -> Any:
    """An annotation as a type. One that cannot be resolved says nothing, and so is `Any`."""

    def holder() -> None: ...

    holder.__annotations__ = {"value": annotation}
    for scope in getattr(owner, "__mro__", [owner]):
        names = vars(sys.modules[scope.__module__]) if scope.__module__ in sys.modules else {}
        try:
            return typing.get_type_hints(holder, names, include_extras=True)["value"]
        except (NameError, TypeError, AttributeError):
            continue
    return Any
