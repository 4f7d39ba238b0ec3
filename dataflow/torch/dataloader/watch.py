"""Looks for a slow step in a DataLoader's first batches, and says how to speed it up."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from dataflow.runtime.executors import slow_steps

_WORTH_WATCHING = 0.002  # Seconds a batch. Watching a quicker one would slow it.
_MOST_QUICK_BATCHES = 16  # After so many in a row, even timing them stops.
_ADVICE = (
    (slow_steps.READERS, "read the file with PIL.Image.open"),
    (r"Image\.open|convert\(", "store the images as RGB or grey JPEGs"),
    (r"(?i)collate", "leave collate_fn out, where torch's default gives the same batch"),
    (r"(as)?array\(|to_?tensor", "crop and resize the Pillow image before it becomes an array"),
)


class Watched(NamedTuple):
    """The last batch that was watched, with the finding. Pinning passes through a named tuple."""

    batch: Any
    warning: str | None


class Watch:
    """`has_images` says whether the dataset is known to have any."""

    def __init__(self, has_images: bool) -> None:
        self._stack = slow_steps.Watch(warm=True)
        self._verdict = slow_steps.Verdict(has_images, _advice)
        self._last_seconds = 0.0  # So the first batch, which imports things, is not watched.
        self._quick_batches = 0

    def fetch(self, make_batch: Callable[[], Any], samples: int) -> Any:
        """The batch. Once enough has been seen, it is inside a `Watched`."""
        start, warning = time.thread_time(), None
        if self._last_seconds > _WORTH_WATCHING:
            with self._stack.watching() as seconds:
                batch = make_batch()
            self._quick_batches, warning = 0, self._verdict.add(seconds, samples)
            is_over = self._verdict.is_drawn or sys.getprofile() is not None  # The user's own.
        else:
            batch = make_batch()
            self._quick_batches += 1
            is_over = self._quick_batches > _MOST_QUICK_BATCHES
        self._last_seconds = time.thread_time() - start
        return Watched(batch, warning) if is_over else batch


def _advice(step: slow_steps.Step) -> str:
    known = (text for pattern, text in _ADVICE if re.search(pattern, step.place))
    return next(known, None) or step.advice()
