"""Ops, nodes and datasets are pickled as calls of their constructors, so that code can move."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, SupportsIndex

from dataflow.errors import DataflowError
from dataflow.old_names import OLD_FIELDS, Discarded, find_class

VERSION = 2  # Version 1 held module paths and attributes; see `old_names.py`.


def restore(version: int, name: str, arguments: Mapping[str, Any]) -> Any:
    """Build an op, a node or a dataset again. Their pickles call this; you need not.

    Args:
        version: That of the pickle's format.
        name: The class, as in "ops.Resize" or "ImageFolder". A source's node is "ImageFolder.node".
        arguments: Those of its constructor, by name.
    """
    exporter, _, leaf = name.removesuffix(".node").rpartition(".")
    kind = (
        find_class(leaf, exporter)
        if version == VERSION and exporter in ("", "ops", "plan")
        else None
    )
    if not (isinstance(kind, type) and issubclass(kind, Restorable)):
        raise DataflowError(
            f"the pickle holds a {name!r} of format {version}, which this release does not know",
            "upgrade dataflow",
        )
    made = kind.__new__(kind)
    _initialise(made, arguments)
    return made.node if name.endswith(".node") else made  # type: ignore[attr-defined]


restore.__module__ = "dataflow"  # The one path that pickles hold.


class Restorable:
    """Our subclasses are pickled as their arguments. A user's keep their attributes, as usual."""

    _exporter: ClassVar[str] = ""  # The module below `dataflow` that exports the subclasses.

    def _constructor_call(self) -> tuple[str, dict[str, Any]] | None:
        """The `name` and the `arguments` for `restore`, or None for a class that it lacks."""
        kind = type(self)
        if find_class(kind.__name__, self._exporter) is not kind:
            return None
        return f"{self._exporter}.{kind.__name__}".lstrip("."), field_values(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if (call := self._constructor_call()) is None:
            return super().__reduce_ex__(protocol)
        return restore, (VERSION, call[0], {n: _builtin(v) for n, v in call[1].items()})

    def __getstate__(self) -> dict[str, Any]:
        """Without what our base classes have computed and kept."""
        ours = [
            vars(base) for base in type(self).__mro__ if base.__module__.startswith("dataflow.")
        ]
        kept = {n for members in ours for n, m in members.items() if isinstance(m, cached_property)}
        return {name: value for name, value in vars(self).items() if name not in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if type(self).__module__.startswith("dataflow.") and dataclasses.is_dataclass(self):
            _initialise(self, {OLD_FIELDS.get(n, n.lstrip("_")): v for n, v in state.items()})
            return
        vars(self).update({n: v for n, v in state.items() if not isinstance(v, Discarded)})
        if "parts" in state and state["parts"] is state.get("transforms", state.get("ops")):
            vars(self)["_parts"] = state["parts"]  # In version 1, of a subclass of `Compose`.


def field_values(value: Any) -> dict[str, Any]:
    """A dataclass's arguments. Those of a private name drop its underscore."""
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return {
        f.name.lstrip("_"): getattr(value, f.name)
        for f in fields
        if f.init and f.metadata.get("pickled", True)
    }


def _initialise(made: Any, arguments: Mapping[str, Any]) -> None:
    """Runs the constructor with those of `arguments` that it takes."""
    values: list[Any] = []
    named: dict[str, Any] = {}
    for name, parameter in inspect.signature(type(made)).parameters.items():
        if (stored := name.lstrip("_")) not in arguments:
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            values += arguments[stored]
        else:
            named |= (
                arguments[stored]
                if parameter.kind is parameter.VAR_KEYWORD
                else {name: arguments[stored]}
            )
    made.__init__(*values, **named)


def _builtin(value: Any) -> Any:
    """`value`, with our subclasses of str, list, tuple and dict as those types themselves."""
    if type(value) is tuple:
        return tuple(map(_builtin, value))
    ours = type(value).__module__.startswith("dataflow.")
    kinds: list[Any] = [
        kind for kind in (str, list, tuple, dict) if ours and isinstance(value, kind)
    ]
    return kinds[0](value) if kinds else value
