"""One pass over a loader: turns tasks' outcomes into batches, and moves the cursor past them."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dataflow.errors import DataflowError
from dataflow.runtime.cursor import Cursor
from dataflow.runtime.error_log import ErrorLog, with_cause
from dataflow.runtime.prefetch import Prefetcher
from dataflow.runtime.stats import Stats
from dataflow.runtime.task import RowResult
from dataflow.runtime.unsized import Regrouper

Values = dict[str, Any]


@dataclass
class Parts:
    """What a loader's loops have in common."""

    cursor: Cursor
    prefetcher: Prefetcher
    log: ErrorLog
    stats: Stats
    regrouper: Regrouper | None


class EpochIterator:
    """Making it changes nothing: the epoch is fixed at the first `next`.

    Ctrl-C can come between any two statements. So the cursor moves last, and whatever cuts a
    `next` short discards all work in progress: the following one goes on from the cursor.
    """

    def __init__(self, parts: Parts, announce: Callable[[int], None]) -> None:
        """`announce` is told the position at which the loop is about to begin."""
        self._parts = parts
        self._announce = announce
        self._begun = self._ended = self._all_failed = False
        self._in_step = False  # With the prefetcher.
        self._token = object()
        # Each delivery with the cursor after it, or None after the epoch's last.
        self._ready: deque[tuple[RowResult, int | None]] = deque()
        self._rows: list[RowResult] = []  # Waiting for the regrouper.
        self._reached: int | None = 0

    def __iter__(self) -> EpochIterator:
        return self

    def __next__(self) -> Values:
        asked, parts = time.perf_counter(), self._parts
        if self._begun and not self._ended and parts.cursor.loop is not self._token:
            raise DataflowError(
                "this loop cannot go on: its loader was closed, moved, or used by a newer loop",
                "give loops that run side by side a loader each",
            )
        try:
            delivery = self._next_delivery()
            if delivery is not None and delivery.error is None:
                parts.stats.add_delivery(delivery.samples, asked)
                row: Values = delivery.values
                self._advance()
                return row
        except BaseException:
            self._in_step = False
            parts.prefetcher.close()
            raise
        if delivery is not None:
            raise _taken_error(delivery)
        if self._all_failed and (errors := parts.log.errors()):
            self._all_failed = False
            raise DataflowError(f"every sample of the epoch failed. The first: {errors[0]}")
        raise StopIteration

    def _next_delivery(self) -> RowResult | None:
        """A batch or an error, or None at the end. The cursor stays before it."""
        if not self._ended and not (self._in_step and self._parts.prefetcher.running):
            self._find_place()
        while not self._ended:
            delivery = self._take()
            if delivery.error is None:
                delivery = self._regrouped(delivery)
            if delivery.error is not None or delivery.values is not None:
                self._all_failed = False
                return delivery
            if not self._rows:
                self._advance()
        return None

    def _find_place(self) -> None:
        """A loop that fails to start leaves the cursor alone, so a loaded position is not lost."""
        parts, cursor = self._parts, self._parts.cursor
        epoch, position = (cursor.epoch, cursor.position) if self._begun else cursor.upcoming()
        if not self._begun:
            parts.stats.begin_loop()
            self._announce(position)
            self._all_failed = position == 0
        self._ready.clear()
        self._rows = []
        more = parts.prefetcher.go_to(cursor.seed, epoch, position)
        cursor.begin(epoch, position, self._token)
        self._begun = self._in_step = True
        if not more:
            self._reached = None
            self._advance()

    def _take(self) -> RowResult:
        """A failed delivery is given twice: with its error, and by a further `next` without."""
        if not self._ready:
            task, worker, outcome = self._parts.prefetcher.next()
            self._parts.stats.add_outcome(worker, outcome)
            ends: list[int | None] = [*task.ends[:-1], None if task.last else task.ends[-1]]
            self._ready.extend(zip(outcome.deliveries, ends, strict=True))
        delivery = self._ready[0][0]
        while delivery.handled:
            self._parts.log.add(delivery.handled.pop(0))
        if delivery.error is None:
            self._reached = self._ready.popleft()[1]
        return delivery

    def _regrouped(self, row: RowResult) -> RowResult:
        if (regrouper := self._parts.regrouper) is None:
            return row
        self._rows += [] if row.values is None else [row]
        if len(self._rows) < regrouper.size and self._reached is not None:
            return RowResult(None)
        rows, self._rows = self._rows, []
        if not rows or (len(rows) < regrouper.size and regrouper.drop_last):
            self._all_failed &= not rows
            return RowResult(None)
        batch = regrouper.batch(rows, self._parts.cursor.seed, self._parts.cursor.epoch)
        if batch.error is not None:
            self._ready.appendleft((batch, self._reached))
        return batch

    def _advance(self) -> None:
        if self._reached is None:
            self._parts.cursor.finish()
            self._ended = True
        else:
            self._parts.cursor.position = self._reached


def _taken_error(delivery: RowResult) -> BaseException:
    """No frame of its traceback may name the error: the cycle would keep the workers alive."""
    error, delivery.error = delivery.error, None
    assert error is not None
    return with_cause(error)
