"""Loads blocks in the background, before their rows are asked for."""

from __future__ import annotations

import atexit
import contextlib
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial

_PATIENCE = 3  # Seconds that the interpreter's exit waits for loads under way.


class Fetcher:
    """Threads that exist only while there is work."""

    def __init__(self, threads: int) -> None:
        self._most = threads
        self._jobs: deque[Callable[[], None]] = deque()
        self._threads: set[threading.Thread] = set()
        self._lock = threading.Lock()
        _FETCHERS.add(self)

    def want(self, fill: Callable[[int], None], numbers: Iterable[int]) -> None:
        """Load these next, in place of whatever was waiting."""
        with self._lock:
            self._jobs = deque(partial(fill, number) for number in numbers)
            for _ in range(min(len(self._jobs), self._most - len(self._threads))):
                thread = threading.Thread(target=self._work, name="dataflow-blocks", daemon=True)
                self._threads.add(thread)
                thread.start()

    def cancel(self) -> None:
        with self._lock:
            self._jobs.clear()

    def stop(self) -> None:
        self.cancel()
        deadline = time.monotonic() + _PATIENCE
        for thread in list(self._threads):
            thread.join(max(0, deadline - time.monotonic()))

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._jobs:
                    self._threads.discard(threading.current_thread())
                    return
                job = self._jobs.popleft()
            with contextlib.suppress(Exception):  # The row that needs the block reports it.
                job()


_FETCHERS = weakref.WeakSet[Fetcher]()


@atexit.register
def _stop_all() -> None:
    """A thread that the exit cuts off inside pyarrow aborts the process."""
    for fetcher in list(_FETCHERS):
        fetcher.stop()
