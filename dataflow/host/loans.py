"""Notices when the arrays that were lent to the user are gone."""

from __future__ import annotations

import contextlib
import operator
import weakref
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class _Watch(weakref.ref[Any]):
    """Unlike a plain reference to an array, it can be a key, and can carry a value."""

    __slots__ = ("value",)
    __hash__ = object.__hash__
    value: Any


class _Watches(dict[_Watch, _Watch]):
    """Unlike a plain dict, it can be referred to weakly."""


class Loans(Generic[T]):
    """Keeps a value for each array, and gives it back once the array is gone.

    No Python code runs as an array goes, as it would with `weakref.finalize`: a Ctrl-C that came
    during such code would be lost. Of the values that wait to be collected, `most` are kept.
    All values go with this object, even those whose arrays live on.
    """

    def __init__(self, most: int | None = None) -> None:
        self._out = _Watches()
        self._forget = partial(operator.delitem, weakref.proxy(self._out))  # Makes no cycle.
        self._back: deque[_Watch] = deque(maxlen=most)

    def lend(self, array: object, value: T) -> None:
        # Each callback must be one built-in call, so filing and forgetting take a watch each.
        loan = _Watch(array, self._back.append)
        loan.value = value
        self._out[_Watch(array, self._forget)] = loan

    def collect(self) -> list[T]:
        """The values whose arrays have gone since the last call, oldest first. Takes no lock."""
        values = []
        with contextlib.suppress(IndexError):  # Another thread took the last.
            while self._back:
                values.append(self._back.popleft().value)
        return values

    def take(self, suits: Callable[[T], bool]) -> T | None:
        """Collect only the value that came back last of those that suit. Takes no lock."""
        for _ in range(len(self._back)):
            try:
                loan = self._back.pop()
            except IndexError:
                break
            value: T = loan.value
            if suits(value):
                return value
            self._back.appendleft(loan)
        return None
