"""Tells the user about a source that is slow to open: with a bar in a terminal, and with a warning.

`Source` wraps every source's opening in `opening`. Code that knows how much work there is adds
`progress` or `tracked`, which only count: one thread does all the drawing and warning.
"""

from __future__ import annotations

import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from dataflow.errors import DataflowWarning, printable, warn

WARN_AFTER = 30.0  # Seconds without progress after which any wait is reported.
_SHOW_AFTER = 1.0
_TICK = 0.1
_FRAMES_SHOWN = 6

T = TypeVar("T")
_current = threading.local()


@dataclass(eq=False, repr=False)
class _Stage:
    label: str
    total: int | None = None
    unit: str | None = None  # None where nothing is counted, and only the time is shown.
    done: int = 0


class _Watcher(threading.Thread):
    """Watches the thread that made it, until `finished` is set."""

    def __init__(self, name: str, describe: Callable[[], str]) -> None:
        super().__init__(name="dataflow-opening", daemon=True)
        self.stages = [_Stage(f"Opening {name}")]
        self.finished = threading.Event()
        self.raised: DataflowWarning | None = None  # Where warnings are errors.
        self._describe = describe
        self._watched = threading.get_ident()
        self._bar: Any = None
        self._drawn: _Stage | None = None

    def run(self) -> None:
        started = heard = last = time.monotonic()
        seen, warned = None, False
        try:
            while not self.finished.wait(_TICK):
                stage, now = self.stages[-1], time.monotonic()
                # If this thread overslept, the whole program was suspended, which is no stall.
                heard, last = heard + max(0.0, now - last - 10 * _TICK), now
                if seen != (seen := (stage, stage.done)):
                    heard, warned = now, False
                if now - heard > WARN_AFTER and not warned:
                    warned = True
                    self._warn(stage, now - heard)
                if now - started > _SHOW_AFTER:
                    with suppress(OSError, ValueError):  # The terminal may have gone.
                        self._draw(stage)
        finally:
            self._erase()

    def _warn(self, stage: _Stage, seconds: float) -> None:
        frame = sys._current_frames().get(self._watched)
        stack = "".join(traceback.format_stack(frame, _FRAMES_SHOWN)).rstrip()
        doing = "" if stage is self.stages[0] else f" ({printable(stage.label)})"
        self._erase()
        try:
            warn(
                f"{self._describe()} is still opening, and has shown no progress for "
                f"{seconds:.0f} s{doing}. Its disk or server may be slow or stalled.\n{stack}"
            )
        except DataflowWarning as warning:
            self.raised = warning

    def _draw(self, stage: _Stage) -> None:
        if sys.stderr is None or not sys.stderr.isatty():
            return
        if stage is not self._drawn:
            self._erase()
            self._bar, self._drawn = _new_bar(stage), stage
        self._bar.n = stage.done
        self._bar.refresh()

    def _erase(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = self._drawn = None


def _new_bar(stage: _Stage) -> Any:
    from tqdm import tqdm

    # tqdm's own monitor is a thread that would outlive the bar, and meet a later fork.
    return type("Bar", (tqdm,), {"monitor_interval": 0})(
        desc=printable(stage.label),
        total=stage.total,
        initial=stage.done,
        unit=stage.unit or "",
        unit_scale=stage.unit == "B" or (stage.total or 0) >= 100_000,
        bar_format=None if stage.unit else "{desc} [{elapsed}]",
        leave=False,
        dynamic_ncols=True,
    )


@contextmanager
def opening(name: str, describe: Callable[[], str] | None = None) -> Iterator[_Watcher]:
    """Watches the block. The bar shows `name`, and a warning what `describe` gives."""
    if (outer := getattr(_current, "watcher", None)) is not None:
        yield outer
        return
    watcher = _current.watcher = _Watcher(name, describe or (lambda: name))
    try:
        with suppress(RuntimeError):  # No thread can start while Python exits.
            watcher.start()
        yield watcher
    finally:
        _current.watcher = None
        watcher.finished.set()
        if watcher.is_alive():
            watcher.join()  # So that no fork meets it.
    if watcher.raised is not None:
        raise watcher.raised


@contextmanager
def progress(label: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """A stage of an opening, such as `progress("Reading a.csv", size, "B")`.

    It gives a function that adds to the amount done, and that any thread may call.
    """
    stage, lock = _Stage(label, total, unit), threading.Lock()

    def advance(amount: int) -> None:
        with lock:
            stage.done += amount

    with opening("a source") as watcher:
        watcher.stages.append(stage)
        try:
            yield advance
        finally:
            watcher.stages.remove(stage)


def tracked(items: Iterable[T], label: str, unit: str, total: int | None = None) -> Iterator[T]:
    """`items`, counted as a stage of the opening that is under way, if there is one."""
    if (watcher := getattr(_current, "watcher", None)) is None:
        yield from items
        return
    stage = _Stage(label, len(items) if isinstance(items, Sized) else total, unit)
    watcher.stages.append(stage)
    try:
        for item in items:
            yield item
            stage.done += 1
    finally:
        watcher.stages.remove(stage)
