"""The JSON Schema of a config, for editors."""

from __future__ import annotations

from collections.abc import Mapping

from dataflow.config import catalog
from dataflow.config.calls import Call, Parameter, parse_docstring
from dataflow.config.reading import VERSION
from dataflow.config.types import basic, objects
from dataflow.config.types.basic import Json, object_schema, reference
from dataflow.errors import warn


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
    options = _arguments(catalog.LOADER, catalog.LOADER_HELP)
    top = {
        "version": {"const": VERSION},
        "variables": {"description": "Defaults for ${name}.", "type": ["object", "null"]},
        **pipeline,
        "loader": {"description": "The loader's defaults.", **options},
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
            warn(catalog.broken_plugin(name, error))
            continue
        if isinstance(function, type):
            classes[name] = Call(name, function)
        else:
            others.append(name)
    return classes, others


def _one_of(calls: Mapping[str, Call]) -> Json:
    """A bare name, a variable, or a mapping of one name to its arguments."""
    bare = [name for name, call in calls.items() if not call.required]
    named = object_schema({name: _call(call) for name, call in calls.items()})
    options = [reference("variable"), {**named, "minProperties": 1, "maxProperties": 1}]
    return {"anyOf": [{"enum": bare}, *options] if bare else options}


def _call(call: Call) -> Json:
    """What may follow the name of a source, a step or an op."""
    summary, descriptions = parse_docstring(call.function)
    options = [_arguments(call, descriptions)] + ([] if call.required else [{"type": "null"}])
    if call.first is not None and set(call.required) <= {call.first.name}:
        options += _value(call.first)["anyOf"]
    return {"description": summary, "anyOf": options}


def _arguments(call: Call, descriptions: Mapping[str, str]) -> Json:
    """The mapping of a call's arguments by name."""
    named = {name: _value(parameter) for name, parameter in call.named.items()}
    for name in named.keys() & descriptions.keys():
        named[name]["description"] = descriptions[name]
    schema = object_schema(named, call.required)
    if "**" in call.parameters:
        schema["additionalProperties"] = _value(call.parameters["**"])
    return schema


def _value(parameter: Parameter) -> Json:
    schema = basic.or_variable(parameter.type)
    schema["anyOf"].append(reference("import"))
    if parameter.variadic and isinstance(parameter.type, basic.ListOf):
        schema["anyOf"].append(parameter.type.each.schema())
    if parameter.default is None or isinstance(parameter.default, str | int | float):
        schema["default"] = parameter.default
    return schema
