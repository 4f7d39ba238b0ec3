"""Swaps values among an object's attributes, at any depth up to a limit."""

from __future__ import annotations

import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

# A dataset may hold millions of rows, so a longer container is not looked into.
_DEEPEST, _WIDEST, _MOST_VISITS = 8, 256, 20_000


class Swapper:
    """`swap` gives a value's substitute, or None. An object that occurs twice is swapped once.

    If `shared`, others see the nested objects too. One that holds something to swap is then
    replaced by a shallow copy, and is itself left as it is.
    """

    def __init__(self, swap: Callable[[Any], Any], shared: bool) -> None:
        self._swap, self._shared = swap, shared
        self._done: dict[int, tuple[Any, Any]] = {}  # With the original, to keep its id in use.
        self.swaps: list[tuple[str, Any]] = []  # The path of each substitute, and itself.
        self.copied: list[Any] = []

    def in_place(self, thing: Any) -> None:
        self._done[id(thing)] = thing, thing
        if _may_hold(thing) or not _is_container(thing):
            _store(thing, self._changes(thing, "", _DEEPEST))

    def inside(self, thing: Any, path: str = "", depth: int = _DEEPEST) -> Any:
        """`thing`, with what it holds swapped."""
        self._done[id(thing)] = thing, thing
        copies = self._shared or type(thing) is tuple
        if copies and hasattr(thing, "__del__"):  # A copy would close the original's files.
            return thing
        if not (changes := self._changes(thing, path, depth)):
            return thing
        if type(thing) is tuple:
            return tuple(changes.get(index, item) for index, item in enumerate(thing))
        target = self._copy(thing) if copies else thing
        return thing if target is None else _store(target, changes)

    def _changes(self, thing: Any, path: str, depth: int) -> dict[Any, Any]:
        changes = {}
        for key, value in _entries(thing):
            if id(value) not in self._done:
                if not depth or len(self._done) > _MOST_VISITS or not _may_hold(value):
                    continue
                where = f"{path}[{key!r}]" if _is_container(thing) else f"{path}.{key}"
                if (new := self._swap(value)) is None:
                    new = self.inside(value, where, depth - 1)
                elif new is not value:
                    self.swaps.append((where.lstrip("."), new))
                self._done[id(value)] = value, new
            if (new := self._done[id(value)][1]) is not value:
                changes[key] = new
        return changes

    def _copy(self, thing: Any) -> Any:
        if _is_container(thing):
            return thing.copy()
        base: Any = SimpleNamespace if isinstance(thing, SimpleNamespace) else object
        try:
            made = base.__new__(type(thing))  # `copy.copy` would run the class's own pickling.
        except TypeError:  # It derives from a type that is written in C.
            return None
        vars(made).update(vars(thing))
        self.copied.append(thing)
        return made


def _is_container(thing: Any) -> bool:
    return type(thing) in (list, tuple, dict, OrderedDict)


def _may_hold(thing: Any) -> bool:
    if _is_container(thing):
        return 0 < len(thing) <= _WIDEST
    kind = type(thing)
    if not kind.__dictoffset__ or any(vars(base).get("__slots__") for base in kind.__mro__):
        return False  # Its state is not all in its `__dict__`.
    return not (inspect.isroutine(thing) or inspect.ismodule(thing) or inspect.isclass(thing))


def _entries(thing: Any) -> Iterable[tuple[Any, Any]]:
    if not _is_container(thing):
        return list(getattr(thing, "__dict__", {}).items())
    return list(thing.items() if isinstance(thing, dict) else enumerate(thing))


def _store(thing: Any, changes: dict[Any, Any]) -> Any:
    for key, value in changes.items():
        (thing if _is_container(thing) else vars(thing))[key] = value
    return thing
