"""The pixels of a deferred image: a source, or one step on the pixels of another image."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dataflow.core.arrays import Array
from dataflow.kernels.color.adjust import packed
from dataflow.kernels.decode.encoded import EncodedImage
from dataflow.ops.engine.lazy_image import LazyImage

Step = Callable[[LazyImage], None]

_MOST_STEPS = 32  # A longer chain is computed, since it is followed by recursion.


class Pixels:
    """Their values never change, so images share them freely.

    A `costly` step is fused with what follows it. When a second image needs it, it is computed
    whole and kept.
    """

    __slots__ = ("_costly", "_depth", "_origin", "_owes", "_was_used")

    def __init__(self, origin: Array | EncodedImage | tuple[Pixels, Step]) -> None:
        self._origin, self._depth = origin, 0
        self._costly = self._was_used = False
        self._owes = False  # Whether this or an earlier pending step is costly.

    def then(self, step: Step, costly: bool, recolors: bool) -> Pixels:
        # `ImageEnhance` blends an image with its grey, and would have it resized for each.
        if self._depth >= _MOST_STEPS or (recolors and self._owes):
            self.array()
        after = Pixels((self, step))
        after._depth, after._costly, after._owes = self._depth + 1, costly, costly or self._owes
        return after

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
            self._origin, self._depth, self._owes = array, 0, False
        return array

    def _replay(self) -> LazyImage:
        origin = self._origin  # Read once, since another thread may replace it.
        if not isinstance(origin, tuple):
            return LazyImage(origin)
        image = origin[0].lazy()
        origin[1](image)
        return image
