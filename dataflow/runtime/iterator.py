"""One loop over a loader: hands out the tasks' results, and moves the cursor past them."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from dataflow.core.display import with_short_repr
from dataflow.errors import DataflowError, warn
from dataflow.runtime.cursor import Cursor
from dataflow.runtime.error_log import ErrorLog, with_cause
from dataflow.runtime.pipeline import Pipeline
from dataflow.runtime.regrouper import OpenBatch, Regrouper
from dataflow.runtime.stats import Stats
from dataflow.runtime.task import VALID, RowResult


@dataclass(eq=False, repr=False)
class EpochIterator:
    """Making one changes nothing: the epoch is fixed at the first `next`.

    Ctrl-C can come between any two statements. So the cursor moves last, and whatever interrupts
    a `next` discards all work in progress: the following `next` goes on from the cursor.
    """

    cursor: Cursor
    pipeline: Pipeline
    log: ErrorLog
    stats: Stats
    # Is told the epoch and the position at which the loop begins, and gives the pipeline for it.
    on_start: Callable[[int, int], Pipeline]
    _begun: bool = False
    ended: bool = False
    _all_failed: bool = False  # So far in an epoch that this loop has seen from its start.
    _padded: bool = False
    _start: int = 0  # The position at which this loop began.
    _prefetcher_in_place: bool = False
    _token: object = field(default_factory=object)  # See `Cursor.loop`.
    _ready: deque[RowResult] = field(default_factory=deque)
    _open_batch: OpenBatch | None = None

    def __iter__(self) -> EpochIterator:
        return self

    def __next__(self) -> dict[str, Any]:
        asked = time.perf_counter()
        if self._begun and not self.ended and self.cursor.loop is not self._token:
            raise DataflowError(
                "this loop cannot go on: its loader was closed, moved, or used by a newer loop",
                "give loops that run side by side a loader each",
            )
        try:
            result = self._next_result()
            if result is not None and result.error is None:
                self.stats.add_batch(result.samples, asked)
                values = with_short_repr(result.values)
                if self.cursor.taken_since_loading is not None:
                    self.cursor.taken_since_loading += 1
                self._move_cursor(result.cursor)
                return values
        except BaseException:
            self._prefetcher_in_place = False
            self.pipeline.prefetcher.close()
            raise
        if result is not None:
            raise _take_error(result)
        if self._all_failed and (errors := self.log.errors()):
            self._all_failed = False
            raise DataflowError(f"every sample of the epoch failed. The first: {errors[0]}")
        raise StopIteration

    def _next_result(self) -> RowResult | None:
        """A batch or an error, or None at the end. The cursor stays before it."""
        if not self.ended and not (self._prefetcher_in_place and self.pipeline.prefetcher.running):
            self._start_prefetcher()
        while not self.ended:
            result = self._take()
            self._all_failed &= result.all_failed
            prepared = self.pipeline.prepared
            if result.error is None and prepared.regrouper is not None:
                result = self._regroup(prepared.regrouper, result)
            elif result.error is None and prepared.schedule.cuts.world_size > 1:
                result = self._keep_in_step(result)
            if result.error is not None or result.values is not None:
                self._all_failed = False
                return result
            if self._open_batch is None:
                self._move_cursor(result.cursor)
        return None

    def _start_prefetcher(self) -> None:
        """If that fails, the cursor is left alone, so that a loaded position is not lost."""
        cursor = self.cursor
        epoch, position = (cursor.epoch, cursor.position) if self._begun else cursor.upcoming()
        if not self._begun:
            self.stats.begin_loop()
            self.pipeline = self.on_start(epoch, position)
            self._start, self._all_failed = position, position == 0
        self._ready.clear()
        self._open_batch = None
        more = self.pipeline.prefetcher.go_to(cursor.seed, epoch, position)
        cursor.begin(epoch, position, self._token)
        self._begun = self._prefetcher_in_place = True
        if not more:
            self._move_cursor(None)

    def _take(self) -> RowResult:
        """The next result. One with an error stays first, for a further `next` to move past."""
        if not self._ready:
            if self._open_batch is not None:
                self._open_batch.copier.start()
            task_result = self.pipeline.prefetcher.next()
            self.stats.add_task(task_result)
            self._ready.extend(task_result.rows)
            self.log.give_notices(task_result.notices)
        result = self._ready[0]
        while result.handled:
            self.log.add(result.handled.pop(0))
        return result if result.error is not None else self._ready.popleft()

    def _regroup(self, regrouper: Regrouper, row: RowResult) -> RowResult:
        """The batch that `row` completes, or else a result without values."""
        filling, cursor = self._open_batch, self.cursor
        if row.values is not None:
            filling = filling or OpenBatch(regrouper, cursor.seed, cursor.epoch, row.position)
            filling.add(row)
        if filling is None or not (filling.is_full or row.cursor is None):
            self._open_batch = filling
            return RowResult(None, row.cursor)
        self._open_batch, batch = None, filling.close(row.cursor)
        self.log.give_notices(filling.notices)
        if batch.error is not None:
            self._ready.appendleft(batch)
        return batch

    def _keep_in_step(self, result: RowResult) -> RowResult:
        """Ranks must get equally many batches, so none may be left out."""
        if result.values is None:
            result = self.pipeline.stand_in(
                result, self.cursor.seed, self.cursor.epoch, self._start
            )
        if result.stands_in and not self._padded:
            self._padded = True
            warn(
                "All rows of a batch were filtered out or skipped, while other ranks wait for it. "
                f"Other rows stand in, with False in the column {VALID!r}."
            )
        return result

    def _move_cursor(self, position: int | None) -> None:
        if position is None:
            self.cursor.finish()
            self.ended = True
        else:
            self.cursor.position = position


def _take_error(result: RowResult) -> BaseException:
    """The error to raise. Held in a variable of `__next__`, it would form a reference cycle with
    its own traceback, and keep the workers of a dropped loader alive."""
    error, result.error = result.error, None
    assert error is not None
    return with_cause(error)
