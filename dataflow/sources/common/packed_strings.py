"""Many strings in two flat arrays, which workers share. A list would be copied into each."""

from __future__ import annotations

import hashlib
from array import array
from collections.abc import Iterable

import numpy as np


class Strings:
    """A read-only list of byte strings."""

    def __init__(self, items: Iterable[bytes]) -> None:
        text, ends = bytearray(), array("q", [0])
        for item in items:
            text += item
            ends.append(len(text))
        self._text = np.frombuffer(text, np.uint8)
        self._ends = np.frombuffer(ends, np.int64)

    @classmethod
    def from_joined(cls, text: bytes, ends: np.typing.NDArray[np.int64]) -> Strings:
        """String `i` is `text[ends[i] : ends[i + 1]]`."""
        strings = cls(())
        strings._text, strings._ends = np.frombuffer(text, np.uint8), ends
        return strings

    def may_hold(self, part: bytes) -> bool:
        """Whether `part` is in some string, or else runs from one into the next."""
        base: object = self._text.base
        joined = base if isinstance(base, bytes) else self._text.tobytes()
        return part[:1] in joined and part in joined  # One byte is far quicker to look for.

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> bytes:
        return self._text[self._ends.item(index) : self._ends.item(index + 1)].tobytes()

    def digest(self) -> str:
        """The same for the same strings, on any machine."""
        return digest(self._text, self._ends.astype("<i8", copy=False))


def digest(*arrays: np.typing.NDArray[np.generic]) -> str:
    result = hashlib.sha256()
    for values in arrays:
        result.update(np.ascontiguousarray(values).data)
    return result.hexdigest()
