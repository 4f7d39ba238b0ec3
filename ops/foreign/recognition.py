"""Tells whether an object is exactly one of another library's classes, as we know that class."""

from __future__ import annotations

import sys
from collections.abc import Mapping


def package_of(thing: object) -> str:
    return type(thing).__module__.partition(".")[0]


def inherits_from(thing: object, module: str | tuple[str, ...]) -> bool:
    """Whether the class of `thing`, or a base of it, is from a module whose name starts so."""
    return any(base.__module__.startswith(module) for base in type(thing).__mro__)


def has_version(thing: object, versions: tuple[str, ...]) -> bool:
    """Whether the version of the library of `thing` starts with one of `versions`."""
    return str(getattr(sys.modules[package_of(thing)], "__version__", "")).startswith(versions)


def known_class(
    thing: object, module: str, versions: tuple[str, ...], classes: Mapping[str, str]
) -> str | None:
    """The name of its class, if `classes` lists that with exactly the attributes that it has.

    Another attribute is an argument that we do not know, or a method that was replaced.
    """
    kind = type(thing)
    if not kind.__module__.startswith(module) or kind.__name__ not in classes:
        return None
    state = vars(thing)
    attributes = {name for name in state if not name.startswith("_") and name != "training"}
    hooked = state.get("_forward_hooks") or state.get("_forward_pre_hooks")
    if hooked or attributes != set(classes[kind.__name__].split()):
        return None
    return kind.__name__ if has_version(thing, versions) else None
