"""The JSON Schema of a config, for editors."""

from __future__ import annotations

from collections.abc import Mapping

from dataflow.config import catalog, objects
from dataflow.config.calls import REQUIRED, Call
from dataflow.config.forms import Json, record, reference
from dataflow.config.reading import VERSION


def json_schema() -> Json:
    plugins = {name: Call(name, entry.load()) for name, entry in catalog.plugins().items()}
    op = _one_of({**catalog.ops(), **plugins})
    op["anyOf"][-1]["patternProperties"] = {objects.DOTTED: {}}
    op["anyOf"] += [objects.Function().schema(), reference("import")]
    op["anyOf"].append({"type": "array", "items": reference("op")})
    step = _one_of(catalog.steps())
    step["anyOf"].append({"type": "array", "items": reference("step")})
    steps = {
        "anyOf": [{"type": ["array", "null"], "items": reference("step")}, reference("variable")]
    }
    pipeline = {"source": reference("dataset"), "steps": steps}
    dataset = _one_of(catalog.sources())
    dataset["anyOf"] += [record(pipeline, ["source"]), reference("import")]
    options = {name: parameter.schema() for name, parameter in catalog.LOADER.named.items()}
    blocks = {
        "version": {"const": VERSION},
        "variables": {"description": "Defaults for ${name}.", "type": ["object", "null"]},
        **pipeline,
        "loader": {"description": "The loader's defaults.", **record(options)},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A dataflow pipeline",
        **record(blocks, ["source"]),
        "patternProperties": {r"^(x-|[_.$])": {"description": "A place for anchors."}},
        "definitions": {
            "variable": {"type": "string", "pattern": r"\$\{.+\}"},
            "import": objects.Import().schema(),
            "dataset": dataset,
            "step": step,
            "op": op,
        },
    }


def _one_of(calls: Mapping[str, Call]) -> Json:
    """A bare name, a variable, or a mapping of one name to its arguments."""
    bare = [
        name
        for name, call in calls.items()
        if all(parameter.default is not REQUIRED for parameter in call.named.values())
    ]
    named = record({name: call.schema() for name, call in calls.items()})
    options = [reference("variable"), {**named, "minProperties": 1, "maxProperties": 1}]
    return {"anyOf": [{"enum": bare}, *options] if bare else options}
