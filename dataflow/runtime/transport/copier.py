"""Copies rows into a batch on other cores, while the driver goes on to the next rows."""

from __future__ import annotations

import _thread
import contextlib
import queue
from collections import deque

from dataflow.core.arrays import Array
from dataflow.host.waiting import next_in
from dataflow.kernels.resample.copy import stream_all, streams
from dataflow.runtime.transport.slots import USER_SLOTS

MOST_THREADS = USER_SLOTS - 1  # Each keeps a task's slot, and the driver reads the next task's.
_LEAST_BYTES = 2 << 20  # Less is copied in the time that a thread takes to start.

_Pairs = list[tuple[Array, Array]]


class Copier:
    """Each thread keeps its arrays alive until it is done, so this can be dropped at any time."""

    def __init__(self) -> None:
        self._waiting: _Pairs = []
        self._started: deque[queue.SimpleQueue[_Pairs]] = deque()

    def add(self, src: Array, out: Array) -> None:
        if streams(src, out):
            self._waiting.append((src, out))
        else:
            out[...] = src

    def start(self) -> None:
        """Begin the copies that were added. Call it before another task's rows are taken."""
        if sum(src.nbytes for src, _ in self._waiting) >= _LEAST_BYTES:
            self._wait(MOST_THREADS - 1)
            left: queue.SimpleQueue[_Pairs] = queue.SimpleQueue()
            with contextlib.suppress(RuntimeError):  # No thread can start while Python exits.
                # Dropping a `threading.Thread` runs Python code, in which Ctrl-C would be lost.
                _thread.start_new_thread(_copy_and_tell, (self._waiting, left))
                self._started.append(left)
                self._waiting = []
        _copy(self._waiting)

    def finish(self) -> None:
        _copy(self._waiting)
        self._wait(0)

    def _wait(self, running: int) -> None:
        while len(self._started) > running:
            _copy(next_in(self._started.popleft()))


def _copy_and_tell(pairs: _Pairs, left: queue.SimpleQueue[_Pairs]) -> None:
    """If the copy fails, the driver tries it again, and so gets the error."""
    with contextlib.suppress(Exception):
        _copy(pairs)
    left.put(pairs)


def _copy(pairs: _Pairs) -> None:
    if pairs:
        stream_all(pairs)
        pairs.clear()
