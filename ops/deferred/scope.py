"""Whether the running thread defers the images that it opens, and with which seek index."""

from __future__ import annotations

import weakref
from collections import defaultdict
from contextvars import ContextVar
from typing import Any

from dataflow.kernels.decode.seek_index import SeekIndex

# The scopes that have been entered, the innermost last.
ENTERED: ContextVar[tuple[Scope, ...]] = ContextVar("deferring_open", default=())

_MOST_WASTED, _TRY_EVERY = 8, 64


class CallSite:
    """A line that opens images. Deferring reads a whole file, where Pillow reads only its header.

    So once some of its images have been dropped and none decoded, only a few more are deferred.
    """

    def __init__(self) -> None:
        self.decodes = False
        self._wasted = 0
        self._last: weakref.ref[Any] | None = None

    def defers(self) -> bool:
        if self.decodes:
            return True
        if self._last is not None and self._last() is None:
            self._wasted += 1
        return self._wasted < _MOST_WASTED or not self._wasted % _TRY_EVERY

    def follow(self, file: Any) -> None:
        """Note a file that has been deferred here."""
        if not self.decodes:
            file.site, self._last = self, weakref.ref(file)


class Scope:
    """Not a generator, which would leave the scope as soon as its owner dropped it."""

    def __init__(self, seek_index: SeekIndex | None) -> None:
        self.seek_index = seek_index
        self.sites: defaultdict[Any, CallSite] = defaultdict(CallSite)

    def __enter__(self) -> None:
        ENTERED.set((*ENTERED.get(), self))

    def __exit__(self, *exception: object) -> None:
        ENTERED.set(ENTERED.get()[:-1])
