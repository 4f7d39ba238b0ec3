"""The JSON Schema of a config, for editors."""

from __future__ import annotations

import warnings
from collections.abc import Mapping

from dataflow.config import catalog
from dataflow.config.calls import Call
from dataflow.config.reading import VERSION
from dataflow.config.types import objects
from dataflow.config.types.basic import Json, object_schema, reference
from dataflow.errors import DataflowWarning


def json_schema() -> Json:
    classes, others = _plugins()
    op = _one_of({**catalog.ops(), **classes})
    op["anyOf"][-1]["properties"].update({name: {} for name in others})
    op["anyOf"][-1]["patternProperties"] = {objects.DOTTED: {}}
    op["anyOf"][0]["enum"] += others
    op["anyOf"] += [objects.Function().schema(), reference("import")]
    op["anyOf"].append({"type": "array", "items": reference("op")})
    step = _one_of(catalog.steps())
    step["anyOf"].append({"type": "array", "items": reference("step")})
    steps = {
        "anyOf": [{"type": ["array", "null"], "items": reference("step")}, reference("variable")]
    }
    pipeline = {"source": reference("dataset"), "steps": steps}
    dataset = _one_of(catalog.sources())
    dataset["anyOf"] += [object_schema(pipeline, ["source"]), reference("import")]
    options = {name: parameter.schema() for name, parameter in catalog.LOADER.named.items()}
    top = {
        "version": {"const": VERSION},
        "variables": {"description": "Defaults for ${name}.", "type": ["object", "null"]},
        **pipeline,
        "loader": {"description": "The loader's defaults.", **object_schema(options)},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A dataflow pipeline",
        **object_schema(top, ["source"]),
        "patternProperties": {r"^(x-|[_.$])": {"description": "A place for anchors."}},
        "definitions": {
            "variable": {"type": "string", "pattern": r"\$\{.+\}"},
            "import": objects.Import().schema(),
            "dataset": dataset,
            "step": step,
            "op": op,
        },
    }


def _plugins() -> tuple[dict[str, Call], list[str]]:
    """Other packages' op classes, and the names of their functions, which take any arguments."""
    classes, others = {}, []
    for name, entry in catalog.plugins().items():
        try:
            function = entry.load()
        except Exception as error:
            warnings.warn(catalog.broken_plugin(name, error), DataflowWarning, stacklevel=2)
            continue
        if isinstance(function, type):
            classes[name] = Call(name, function)
        else:
            others.append(name)
    return classes, others


def _one_of(calls: Mapping[str, Call]) -> Json:
    """A bare name, a variable, or a mapping of one name to its arguments."""
    bare = [name for name, call in calls.items() if not call.required]
    named = object_schema({name: call.schema() for name, call in calls.items()})
    options = [reference("variable"), {**named, "minProperties": 1, "maxProperties": 1}]
    return {"anyOf": [{"enum": bare}, *options] if bare else options}
