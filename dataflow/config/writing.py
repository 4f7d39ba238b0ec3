"""From a tree to the YAML that builds it."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import yaml

from dataflow.config import catalog
from dataflow.config.calls import REQUIRED, Call, Parameter
from dataflow.config.document import Scalar
from dataflow.config.errors import MAX_BYTES, ConfigError, FilePosition
from dataflow.config.reading import VERSION
from dataflow.config.types import basic
from dataflow.config.variables import escape
from dataflow.ops.base import Op
from dataflow.ops.function import Function
from dataflow.plan import Node, Source, Zip
from dataflow.storage import locations

_MAX_VALUES = 10_000


def to_yaml(node: Node, loader: Mapping[str, Any]) -> str:
    config = {"version": VERSION, **_write_pipeline(node)}
    if loader:
        config["loader"] = _write_value(loader)
    text: str = yaml.dump(config, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    if len(text.encode()) > MAX_BYTES:
        raise FilePosition("").too_large("the YAML would be over")
    return text


def _write_pipeline(node: Node) -> dict[str, Any]:
    steps: list[Any] = []
    while not isinstance(node, Source | Zip):  # A config spells `Zip` as a source.
        if (call := catalog.steps().get(node.method)) is None:
            raise _unwritable(f"the node {node.name}", "build the pipeline with Dataset's methods")
        steps.insert(0, _write_call(call, _arguments_of(call, node, list(node.children[1:]))))
        node = node.children[0]
    if (call := catalog.sources().get(node.name)) is None:
        raise _unwritable(f"the source {node.name}", "use one of dataflow's sources")
    if isinstance(node, Source):
        values = _arguments_of(call, node.args, [])
        if "workers" in call.named:
            values["workers"] = node.workers
    else:
        values = _arguments_of(call, node, list(node.children))
    return {"source": _write_call(call, values), **({"steps": steps} if steps else {})}


def _arguments_of(call: Call, holder: Any, inputs: list[Node]) -> dict[str, Any]:
    """A call's arguments, read back from the fields of the node or op that it made.

    `inputs`, if there are any, are the value of the first argument.
    """
    # A step's method hands its `*more` to the node as part of the first argument.
    values: dict[str, Any] = {n: () for n, p in call.named.items() if call.method and p.variadic}
    values |= {name: getattr(holder, name) for name in call.named if hasattr(holder, name)}
    if call.first is not None and inputs:
        values[call.first.name] = inputs
    if "**" in call.parameters and hasattr(holder, call.parameters["**"].name):
        values.update(getattr(holder, call.parameters["**"].name))
    return values


def _write_call(call: Call, values: Mapping[str, Any]) -> Any:
    """The shortest spelling: without the arguments that have their default."""
    written = {}
    for name in {**call.named, **values}:
        parameter = call.named.get(name) or call.parameters["**"]
        if name not in values:
            raise _unwritable(call.name, f"keep its argument {name!r} in a field of that name")
        value = _write_argument(parameter, values[name])
        if name not in call.named or not _is_default(parameter, value):
            written[name] = value
    if not written:
        return call.name
    if call.first is not None and list(written) == [call.first.name]:
        value = written[call.first.name]
        if value is not None and not (isinstance(value, dict) and value.keys() & call.named.keys()):
            return {call.name: value}
    one_line = all(map(_fits_on_a_line, written.values()))
    return {call.name: _FlowMap(written) if one_line else written}


def _is_default(parameter: Parameter, value: Any) -> bool:
    if parameter.default is REQUIRED:
        return False
    try:
        default = _write_argument(parameter, parameter.default)
    except ConfigError:
        return False
    return bool(value == default) and isinstance(value, bool) == isinstance(default, bool)


def _write_argument(parameter: Parameter, value: Any) -> Any:
    if parameter.type.drawn and isinstance(value, list | tuple):
        return _FlowMap({"range" if isinstance(value, tuple) else "choice": _write_value(value)})
    if parameter.name == "buffer" and isinstance(value, np.ndarray):
        # Its values do not matter.
        return _FlowMap(dtype=value.dtype.name, shape=_write_value(value.shape))
    if parameter.name == "storage_options" and value:
        return _Secret("storage_options", _write_value(value))
    return _write_value(value)


def _write_value(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | os.PathLike):
        text = "".join(os.fsdecode(value))  # A plain str, whatever subclass it was.
        return escape(text) if locations.public(text) == text else _Secret("url", text)
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Op):
        return _write_op(value)
    if isinstance(value, Node):
        pipeline = _write_pipeline(value)
        return pipeline if "steps" in pipeline else pipeline["source"]
    if isinstance(value, Mapping):
        return {key: _write_value(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        items = [_write_value(part) for part in value]
        return items if any(isinstance(p, Op | Node | Mapping) for p in value) else _FlowList(items)
    if isinstance(value, np.ndarray):
        return _write_array(value)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    return _FlowMap({"import": _dotted_path(value)})


def _write_op(op: Op) -> Any:
    if isinstance(op, Function):
        fn = op.fn
        if isinstance(fn, functools.partial) and fn.keywords and not fn.args:
            return {_op_name(fn.func): _FlowMap(_write_value(fn.keywords))}
        return _op_name(fn)
    kind = type(op)
    call = catalog.ops().get(kind.__name__)
    if call is None or call.function is not kind:
        if kind.__module__.startswith("dataflow.ops.foreign."):
            remedy = "use dataflow.ops, or name the library's transform in a config with `import`"
            raise _unwritable(f"{op.name}, which stands for another library's transform,", remedy)
        if kind.__module__.startswith("dataflow.") or not dataclasses.is_dataclass(op):
            raise _unwritable(f"the op {op.name}", "write the pipeline as it was before the passes")
        call = Call(_op_name(kind), kind)
    return _write_call(call, _arguments_of(call, op, []))


def _op_name(function: Any) -> str:
    """The name that an entry point gives a class or a function, or else its dotted path."""
    path = _dotted_path(function)
    for name, entry in catalog.plugins().items():
        # A package often exports it from another module than the one that defines it.
        if getattr(sys.modules.get(entry.module), entry.attr or "", None) is function:
            return name
    return path


def _write_array(array: np.ndarray[Any, Any]) -> Any:
    """The path of the .npy file that the array maps whole, or else its values."""
    base = array
    while isinstance(base.base, np.ndarray):
        base = base.base
    file = str(getattr(base, "filename", ""))
    whole = (base.shape, base.strides, base.dtype) == (array.shape, array.strides, array.dtype)
    if whole and file.endswith(".npy"):
        return escape(file)
    if array.size > _MAX_VALUES or array.dtype.kind not in "biufU":
        raise _unwritable(
            f"a {array.dtype} array of shape {array.shape}",
            "save it with numpy.save, and load it with numpy.load(path, mmap_mode='r')",
        )
    return {
        "dtype": array.dtype.str if array.dtype.kind == "U" else array.dtype.name,
        "values": _write_value(array.tolist()),
    }


def _dotted_path(value: Any) -> str:
    """The path by which another process can import `value`."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", None)
    if isinstance(value, np.ufunc):
        module, name = "numpy", value.__name__
    found: Any = sys.modules.get(module or "") if module != "__main__" else None
    for part in (name or "").split("."):
        found = getattr(found, part, None)
    if found is not value:
        if name is None:
            remedy = "give a function, or an Op that is a dataclass"
            raise _unwritable(f"an instance of {type(value).__name__}", remedy)
        remedy = "define it at the top level of a module that can be imported"
        raise _unwritable(f"the Python object {name}", remedy)
    return f"{module}.{name}"


def _unwritable(what: str, remedy: str) -> ConfigError:
    return ConfigError(f"{what} cannot be written as YAML", remedy)


def _fits_on_a_line(value: Any) -> bool:
    return isinstance(value, _FlowMap | _FlowList) or not isinstance(value, dict | list)


class _FlowMap(dict[str, Any]):
    """A mapping on one line."""


class _FlowList(list[Any]):
    """A list on one line."""


@dataclasses.dataclass
class _Secret:
    """A value that may hold credentials. Configs get shared, so it is written as a variable."""

    name: str
    value: Any


class _Dumper(yaml.SafeDumper):
    """Indents lists, writes no aliases, and quotes text that would be read as another type."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._secrets: list[_Secret] = []

    def represent_secret(self, secret: _Secret) -> yaml.ScalarNode:
        if secret not in self._secrets:
            self._secrets.append(secret)
        number = [other for other in self._secrets if other.name == secret.name].index(secret)
        name = f"{secret.name}_{number + 1}" if number else secret.name
        return self.represent_str(f"${{{name}}}")

    def represent_flow(self, data: _FlowMap | _FlowList) -> yaml.Node:
        node = self.represent_dict(data) if isinstance(data, dict) else self.represent_list(data)
        node.flow_style = True
        return node

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        node = super().represent_str(data)
        plain = Scalar(FilePosition(""), data)
        if not data.isprintable():
            node.style = '"'
        elif any(member.fits(plain) for member in (basic.Number(), basic.Null(), basic.Bool())):
            node.style = "'"
        return node


_Dumper.add_representer(_Secret, _Dumper.represent_secret)
_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(_FlowMap, _Dumper.represent_flow)
_Dumper.add_representer(_FlowList, _Dumper.represent_flow)
