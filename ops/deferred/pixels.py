"""The pixels of a deferred image: a source, or one step on the pixels of another image."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dataflow.core.arrays import Array, read_only
from dataflow.kernels.color.adjust import packed
from dataflow.kernels.decode.encoded import EncodedImage
from dataflow.ops.engine.lazy_image import LazyImage

Step = Callable[[LazyImage], None]

_MOST_STEPS = 32  # A longer chain is computed, since it is followed by recursion.


class Pixels:
    """Their values never change, so images share them freely.

    A `costly` step runs once more at most: when a second image needs it, its result is kept.
    """

    __slots__ = ("_costly", "_depth", "_origin", "_was_used")

    def __init__(
        self, origin: Array | EncodedImage | tuple[Pixels, Step], costly: bool = False
    ) -> None:
        self._origin, self._costly, self._was_used = origin, costly, False
        self._depth: int = origin[0]._depth + 1 if isinstance(origin, tuple) else 0

    def then(self, step: Step, costly: bool = False) -> Pixels:
        if self._depth >= _MOST_STEPS:
            self.array()
        return Pixels((self, step), costly)

    def lazy(self) -> LazyImage:
        """A new lazy image of these pixels, on which more may be recorded."""
        if self._costly and self._was_used:
            return LazyImage(self.array())
        self._was_used = True
        return self._replay()

    def array(self) -> Array:
        """The (H, W, C) pixels, read-only. They are kept, and what they came from is let go."""
        origin = self._origin
        if isinstance(origin, np.ndarray):
            return origin
        array = packed(self._replay().array())
        array.flags.writeable = False
        if isinstance(self._origin, tuple):  # A file keeps its own, and counts its views.
            self._origin, self._depth = read_only(array), 0
        return array

    def _replay(self) -> LazyImage:
        origin = self._origin  # Read once, since another thread may replace it.
        if not isinstance(origin, tuple):
            return LazyImage(origin)
        image = origin[0].lazy()
        origin[1](image)
        return image
