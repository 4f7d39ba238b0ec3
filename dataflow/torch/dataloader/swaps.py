"""Puts fused transforms in the place of a dataset's own, and takes them out again."""

from __future__ import annotations

from contextvars import Token
from typing import Any

from dataflow.ops.foreign.attributes import Swapper
from dataflow.ops.foreign.draws import THEIR_NUMBERS_ONLY
from dataflow.ops.foreign.drop_in import DropIn, drop_in, original


class Swaps(Swapper):
    """Finds the swaps and changes nothing. A worker then makes them for good.

    The caller, whose sampler shares its generators with the transforms, enters it for a fetch.
    No object is copied, so what `__getitem__` stores on the dataset is kept.
    """

    def __init__(self, dataset: Any) -> None:
        super().__init__(lambda value: value if type(value) is DropIn else drop_in(value), False)
        self._places: list[tuple[Any, Any, Any, Any]] = []  # Container, key, old and new value.
        self._tokens: list[Token[bool]] = []
        self.in_place(dataset)

    def _changes(self, thing: Any, path: str, depth: int) -> dict[Any, Any]:
        changes = super()._changes(thing, path, depth)
        if type(thing) is tuple:  # It is built anew, which is a change to what holds it.
            return changes
        for key, new in changes.items():
            container = thing if _get(thing, key) is not None else vars(thing)
            self._places.append((container, key, container[key], new))
        return {}

    def make(self) -> None:
        """A transform that the user has replaced since it was found runs as it is."""
        for container, key, old, new in self._places:
            if _get(container, key) is old:
                container[key] = new

    def __enter__(self) -> None:
        self._tokens.append(THEIR_NUMBERS_ONLY.set(True))
        self.make()

    def __exit__(self, *exception: object) -> None:
        THEIR_NUMBERS_ONLY.reset(self._tokens.pop())
        for container, key, old, new in self._places:
            # The dataset may have moved a transform from one attribute to another.
            if (value := _get(container, key)) is new or type(value) is DropIn:
                container[key] = old if value is new else original(value)


def _get(container: Any, key: Any) -> Any:
    if isinstance(container, list):
        return container[key] if key in range(len(container)) else None
    return dict.get(container, key) if isinstance(container, dict) else None
