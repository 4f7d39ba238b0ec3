"""The names that a config may use, found in the Python API itself."""

from __future__ import annotations

import functools
import inspect
from importlib import metadata
from typing import Any, get_args

import dataflow
from dataflow.config.calls import Call, Parameter, parse_docstring, resolve_annotation
from dataflow.config.errors import describe_error
from dataflow.config.types import basic
from dataflow.dataset import Dataset
from dataflow.ops.catalog import builtin_ops
from dataflow.runtime.options import Options

ENTRY_POINTS = "dataflow.ops"
# For a step that returns several datasets, such as `split`: which of them to continue with.
PART = Parameter("part", basic.Text())
LOADER = Call("loader", Options)
LOADER_HELP = parse_docstring(Dataset.loader)[1]  # For each option.


@functools.cache
def sources() -> dict[str, Call]:
    exported = ((name, getattr(dataflow, name)) for name in dataflow.__all__)
    return {
        name: Call(name, value)
        for name, value in exported
        if isinstance(value, type) and issubclass(value, Dataset) and value is not Dataset
    }


@functools.cache
def ops() -> dict[str, Call]:
    return {name: Call(name, op) for name, op in builtin_ops().items()}


@functools.cache
def steps() -> dict[str, Call]:
    found = {}
    for name, method in vars(Dataset).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            result = resolve_annotation(inspect.signature(method).return_annotation, method)
            if result is Dataset:
                found[name] = Call(name, method, method=True)
            elif _holds_datasets(result):
                found[name] = Call(name, method, method=True, extra=(PART,))
    return found


def _holds_datasets(hint: Any) -> bool:
    return any(part is Dataset or _holds_datasets(part) for part in get_args(hint))


def plugins() -> dict[str, metadata.EntryPoint]:
    """Other packages' ops. Each is imported only when a config names it."""
    found = metadata.entry_points(group=ENTRY_POINTS)
    return {entry.name: entry for entry in found if entry.name not in ops()}


def broken_plugin(name: str, error: Exception) -> str:
    return f"the package that adds {name!r} is broken: {describe_error(error)}"
