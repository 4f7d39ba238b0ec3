"""What each library provides to `drop_in`, and a snapshot of the objects that it was made from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from dataflow.core.arrays import Allocate
from dataflow.ops.foreign.recognition import package_of

_WATCHED_PACKAGES = ("torchvision", "timm", "open_clip", "transformers")


class Replacement(ABC):
    """The fast way to compute what one transform does."""

    watched: Sequence[Any] = ()  # If one of these objects is changed, it is made again.

    @abstractmethod
    def __call__(self, *given: Any, **named: Any) -> Any:
        """The transform's result, or `NotImplemented` for a call that the original must take."""

    def into(self, image: Any, allocate: Allocate) -> Any:
        """A call with one image. If our kernel makes the result, `allocate` may give its memory."""
        return self(image)

    @abstractmethod
    def describe(self) -> str:
        """What is fused and what runs as it is, in one line."""


class Snapshot:
    """Tells when a program has changed a transform, as one does to raise the size each epoch."""

    def __init__(self, objects: Iterable[Any]) -> None:
        self._live: list[Any] = []
        self._met: set[int] = set()
        for thing in objects:
            self._add(vars(thing))
        self._seen = [container.copy() for container in self._live]

    def _add(self, container: Any) -> None:
        if id(container) in self._met:
            return
        self._met.add(id(container))
        self._live.append(container)
        for key, value in (
            container.items() if isinstance(container, dict) else enumerate(container)
        ):
            if type(value) in (list, dict) and value and len(value) < 256:
                self._add(value)
            elif key == "_modules" or (
                package_of(value) in _WATCHED_PACKAGES and _has_state(value)
            ):
                self._add(value if key == "_modules" else vars(value))

    def is_stale(self) -> bool:
        try:
            return self._live != self._seen  # One call, which compares by identity first.
        except (RuntimeError, ValueError):  # An array was replaced by another.
            return True


def _has_state(value: Any) -> bool:
    return hasattr(value, "__dict__") and "_value_" not in vars(value)  # An enum has none.
