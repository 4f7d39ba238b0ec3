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
from dataflow.runtime.stats import Stats
from dataflow.runtime.task import Delivery, Outcome, Task
from dataflow.runtime.unsized import Regrouper

Row = dict[str, Any]


@dataclass
class Epoch:
    """An epoch that has begun, and the parts of its loader that it reports to."""

    fetch: Callable[[], tuple[Task, int, Outcome]] | None  # None if it has no batch.
    cursor: Cursor
    log: ErrorLog
    stats: Stats
    regrouper: Regrouper | None


class Loop:
    """Making it changes nothing: the epoch is fixed at the first `next`."""

    def __init__(self, begin: Callable[[], Epoch]) -> None:
        self._begin = begin
        self._epoch: Epoch | None = None
        self._token: object = None
        # Each delivery with the cursor after it, or None after the epoch's last.
        self._ready: deque[tuple[Delivery, int | None]] = deque()
        self._rows: list[Delivery] = []  # Waiting for the regrouper.
        self._reached: int | None = 0
        self._all_failed = False

    def __iter__(self) -> Loop:
        return self

    def __next__(self) -> Row:
        asked = time.perf_counter()
        if self._epoch is None:
            self._epoch = self._begin()
            self._token = self._epoch.cursor.loop
            self._all_failed = self._epoch.cursor.position == 0
        epoch = self._epoch
        while epoch.fetch is not None:
            if epoch.cursor.loop is not self._token:
                raise DataflowError(
                    "this loop cannot go on: its loader was closed, moved, or used by a newer loop",
                    "give loops that run side by side a loader each",
                )
            delivery = self._regrouped(epoch, self._take(epoch))
            if not self._rows:
                self._advance(epoch)
            if delivery is not None:
                self._all_failed = False
                epoch.stats.add_delivery(delivery.samples, asked)
                row: Row = delivery.values
                return row
        if self._all_failed and (errors := epoch.log.errors()):
            self._all_failed = False
            raise DataflowError(f"every sample of the epoch failed. The first: {errors[0]}")
        raise StopIteration

    def _take(self, epoch: Epoch) -> Delivery | None:
        if not self._ready and epoch.fetch is not None:
            task, worker, outcome = epoch.fetch()
            epoch.stats.add_outcome(worker, outcome)
            ends: list[int | None] = [*task.ends[:-1], None if task.last else task.ends[-1]]
            self._ready.extend(zip(outcome.deliveries, ends, strict=True))
        delivery = self._ready[0][0]
        while delivery.handled:
            epoch.log.add(delivery.handled.pop(0))
        self._raise_once(delivery)
        self._reached = self._ready.popleft()[1]
        return None if delivery.values is None else delivery

    def _raise_once(self, delivery: Delivery) -> None:
        """The state stays before the failed batch. Only a further `next` goes past it."""
        if delivery.error is not None:
            error, delivery.error, self._all_failed = delivery.error, None, False
            raise with_cause(error)

    def _regrouped(self, epoch: Epoch, row: Delivery | None) -> Delivery | None:
        if (regrouper := epoch.regrouper) is None:
            return row
        self._rows += [row] if row else []
        if len(self._rows) < regrouper.size and self._reached is not None:
            return None
        rows, self._rows = self._rows, []
        if not rows or (len(rows) < regrouper.size and regrouper.drop_last):
            self._all_failed &= not rows
            return None
        batch = regrouper.batch(rows, epoch.cursor.seed, epoch.cursor.epoch)
        if batch.error is not None:
            self._ready.appendleft((Delivery(None), self._reached))
        self._raise_once(batch)
        return batch

    def _advance(self, epoch: Epoch) -> None:
        if self._reached is None:
            epoch.cursor.finish()
            epoch.fetch = None
        else:
            epoch.cursor.position = self._reached
