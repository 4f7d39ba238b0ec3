"""From a YAML file to a dataset."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dataflow.config import catalog
from dataflow.config.calls import Call
from dataflow.config.document import Given, Item, Listing, Scalar, Table, is_null, read_document
from dataflow.config.error_locator import Trail
from dataflow.config.errors import ConfigError, FilePosition, nearest, shortened
from dataflow.config.types import basic, objects
from dataflow.config.variables import Variables
from dataflow.dataset import Dataset, with_loader_defaults
from dataflow.errors import ArgumentTypeError

VERSION = 1
_PIPELINE = ["source", "steps"]
_FILE = ["version", "variables", *_PIPELINE, "loader"]
# What people bring from torchvision, and no near name would find.
_FOREIGN = {
    "ToTensor": "write `ToLayout: CHW`; Normalize or `ConvertEltype: float32` scales to 0..1",
    "ToDtype": "write `ConvertEltype: float32`, or leave it out before Normalize",
}


def read_config(
    path: Any, given: Mapping[str, Any], allow_import: bool, trail: Trail | None = None
) -> Dataset:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentTypeError(f"from_yaml takes the path of a file, not {path!r}")
    file = os.path.expanduser(os.fsdecode(path))
    scope = _Reading(os.path.dirname(os.path.abspath(file)), allow_import is True, trail or Trail())
    blocks = _blocks(read_document(file))
    defaults = _mapping(blocks.entries.pop("variables", None), blocks.place)
    variables = Variables(given, defaults.entries)
    filled = _mapping(variables.fill(blocks), blocks.place)
    loader = _mapping(filled.entries.pop("loader", None), blocks.place)
    dataset = scope.pipeline(filled)
    options, places = catalog.LOADER.read(loader, scope)
    catalog.LOADER.invoke(options, places, loader.place)
    variables.warn_of_unused(file)
    # A dataset that was given as a variable brings none of its own defaults.
    return with_loader_defaults(Dataset(dataset.node), options)


def _blocks(document: Item) -> Table:
    """The file's own keys, without the version and the keys that only hold anchors."""
    if not isinstance(document, Table):
        raise document.place.error(
            f"a config is a mapping, but this file holds {document}",
            "start with `source:`, and list the steps under `steps:`",
        )
    entries = dict(document.entries)
    version = entries.pop("version", None)
    if version is not None and basic.number(version) != VERSION:
        raise version.place.error(
            f"the version is {version}, but this dataflow reads version {VERSION}",
            "upgrade dataflow, or correct the version",
        )
    for key in document.entries.keys() - _FILE:
        misspelt = (close := nearest(key, _FILE)) is not None and close not in entries
        if key.startswith(("x-", "_", ".", "$")) or (key in document.anchored and not misspelt):
            del entries[key]
    blocks = Table(document.place, entries)
    blocks.allow("a config has no key", _FILE)
    return blocks


def _mapping(item: Item | None, otherwise: FilePosition) -> Table:
    if item is None or is_null(item):
        return Table(otherwise, {})
    if not isinstance(item, Table):
        raise item.place.error(f"it must be a mapping, not {item}")
    return item


def _named(item: Item, what: str) -> tuple[str, Item]:
    """The name and the arguments of `Name` or `Name: arguments`."""
    if isinstance(item, Scalar) and not item.null:
        name, colon, rest = item.text.partition(":")
        if colon and name.isidentifier() and not rest.isidentifier():
            raise item.place.error(f"{item} has no space after its colon", f"write `{name}: ...`")
        return item.text, Scalar(item.place, "")
    if not isinstance(item, Table) or not item.entries:
        raise item.place.error(f"it must be the name of {what}, or `Name: arguments`, not {item}")
    (name, arguments), *others = item.entries.items()
    if others:
        raise others[0][1].place.error(
            f"{what} has one name, but here are {name!r} and {others[0][0]!r}",
            f"indent the arguments further than {name!r}, and start each entry of a list with `- `",
        )
    return name, arguments


def _flat(item: Item) -> list[Item]:
    """The entries of a list. An alias or a variable in it may stand for several."""
    if isinstance(item, Listing):
        return [entry for part in item.items for entry in _flat(part)]
    return [item]


@dataclass(frozen=True)
class _Reading(basic.Scope):
    trail: Trail = field(default_factory=Trail)

    def nested(self, kind: str, item: Item) -> Any:
        if objects.Import().fits(item):
            return objects.Import().read(item, self)
        if kind != "op":
            return self.dataset(item)
        op = self.op(item)
        self.trail.add(op, item.place)
        return op

    def dataset(self, item: Item) -> Dataset:
        """A source, or a whole pipeline."""
        if isinstance(item, Table) and item.entries.keys() & _PIPELINE:
            item.allow("a pipeline inside another has no key", _PIPELINE)
            return self.pipeline(item)
        if isinstance(item, Given) or objects.Import().fits(item):
            if not isinstance(dataset := objects.Import().read(item, self), Dataset):
                raise item.place.error(
                    f"it must be a dataset, not {type(dataset).__name__}",
                    "wrap other rows in FromSequence",
                )
            return dataset
        name, arguments = _named(item, "a source")
        if name not in catalog.sources():
            raise _unknown("source", name, arguments.place, list(catalog.sources()))
        source: Dataset = catalog.sources()[name].run(arguments, self)
        self.trail.add(source.node, arguments.place)
        return source

    def pipeline(self, table: Table) -> Dataset:
        if "source" not in table.entries:
            raise table.place.error(
                "the key 'source' is missing", "add one, as in `source: {ImageFolder: images}`"
            )
        dataset = self.dataset(table.entries["source"])
        steps = table.entries.get("steps")
        if steps is None or is_null(steps):
            return dataset
        if not isinstance(steps, Listing):
            raise steps.place.error(f"it must be a list, not {steps}", "start each step with `- `")
        for step in _flat(steps):
            dataset = self.step(dataset, step)
            self.trail.add(dataset.node, step.place)
        return dataset

    def step(self, dataset: Dataset, item: Item) -> Any:
        name, arguments = _named(item, "a step")
        if (call := catalog.steps().get(name)) is None:
            raise _unknown("step", name, arguments.place, list(catalog.steps()))
        if not call.extra:
            return call.run(arguments, self, dataset)
        values, places = call.read(arguments, self)
        part = str(values.pop(catalog.PART.name))
        parts = call.invoke(values, places, arguments.place, dataset)
        if not isinstance(parts, Mapping):
            parts = {str(number): each for number, each in enumerate(parts)}
        if part not in parts:
            raise places[catalog.PART.name].unknown(f"{name} has no part", part, parts)
        return parts[part]

    def op(self, item: Item) -> Any:
        name, arguments = _named(item, "an op")
        if name in catalog.ops():
            return catalog.ops()[name].run(arguments, self)
        plugins = catalog.plugins()
        if name in plugins:
            try:
                target = plugins[name].load()
            except Exception as error:
                raise arguments.place.error(catalog.broken(name, error)) from error
        elif (bare := re.sub(r"^((dataflow|df)\.)?ops\.", "", name)) in catalog.ops():
            raise arguments.place.error(f"{name!r} is built in", f"write just {bare!r}")
        elif objects.Function().fits(Scalar(item.place, name)):
            target = objects.imported(name, arguments.place, self)
        else:
            raise _unknown("op", name, arguments.place, [*catalog.ops(), *plugins])
        if not callable(target):
            raise arguments.place.error(f"{name!r} is neither an op nor a function")
        if is_null(arguments) and not isinstance(target, type):
            return target
        return Call.of_op(name, target, arguments).run(arguments, self)


def _unknown(what: str, name: str, place: FilePosition, known: list[str]) -> ConfigError:
    homes = (
        (catalog.ops(), "it is an op: list it under a `map` step"),
        (catalog.steps(), "it is a step: list it directly under `steps`"),
        (catalog.sources(), "it is a source: put it under `source`"),
    )
    for names, remedy in homes:
        if name in names:
            return place.error(f"there is no {what} {name!r}", remedy)
    if (call := re.match(r"(\w+)[ (]", name)) and call[1] in known:
        remedy = f"write its arguments after a colon, as in `{call[1]}: {{argument: value}}`"
        return place.error(f"there is no {what} {shortened(name)!r}", remedy)
    if what == "op" and name in _FOREIGN:
        return place.error(f"there is no op {name!r}", _FOREIGN[name])
    otherwise = "`dataflow info --names` lists them" if what == "op" else ""
    return place.unknown(f"there is no {what}", name, known, otherwise)
