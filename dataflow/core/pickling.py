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
    unknown = DataflowError(
        f"the pickle holds a {name!r} of format {version}, which this release does not know, or "
        f"not with the arguments {', '.join(arguments)}",
        "upgrade dataflow",
    )
    if version != VERSION or exporter not in ("", "ops", "plan"):
        raise unknown
    if not (isinstance(kind := find_class(leaf, exporter), type) and issubclass(kind, Restorable)):
        raise unknown
    made = kind.__new__(kind)
    made._restore_extras(extras := _initialise(made, arguments))
    if extras:
        raise unknown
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

    def _restore_extras(self, extras: dict[str, Any]) -> None:
        """Takes out of `extras` what `_constructor_call` added to the constructor's arguments."""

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
        # Version 1 kept the ops inside a subclass of `Compose` or its kin under a public name.
        if "parts" in state and hasattr(type(self), "_numbered_parts"):
            vars(self).setdefault("_parts", state["parts"])


def field_values(value: Any) -> dict[str, Any]:
    """A dataclass's arguments. Those of a private name drop its underscore."""
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    return {
        f.name.lstrip("_"): getattr(value, f.name)
        for f in fields
        if f.init and f.metadata.get("pickled", True)
    }


def _initialise(made: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Runs the constructor with those of `arguments` that it takes, and returns the others."""
    values, others = [], dict(arguments)
    named: dict[str, Any] = {}
    for name, parameter in inspect.signature(type(made)).parameters.items():
        if name.lstrip("_") in others:
            value = others.pop(name.lstrip("_"))
            if parameter.kind is parameter.VAR_POSITIONAL:
                values = value
            else:
                named |= value if parameter.kind is parameter.VAR_KEYWORD else {name: value}
    made.__init__(*values, **named)
    return others


def _builtin(value: Any) -> Any:
    """`value`, with our subclasses of str, list, tuple and dict as those types themselves."""
    if type(value) is tuple:
        return tuple(map(_builtin, value))
    ours = type(value).__module__.startswith("dataflow.")
    kinds: list[Any] = [
        kind for kind in (str, list, tuple, dict) if ours and isinstance(value, kind)
    ]
    return kinds[0](value) if kinds else value
