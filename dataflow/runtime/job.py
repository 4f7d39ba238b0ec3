"""A task in a pool: its answer, and what its failed attempts have shown."""

from __future__ import annotations

import threading
from collections import Counter
from dataclasses import replace

from dataflow.errors import DataflowError, SampleError
from dataflow.runtime.progress import Activity
from dataflow.runtime.task import Outcome, Task
from dataflow.runtime.worker import Reply

# Losses at one place before it is blamed. Fewer could be chance, on a host short of memory.
_LOSSES_TO_BLAME = 3


class Job:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.cancelled = False
        self._done = threading.Event()
        self._answer: tuple[int, Reply] | None = None
        self._error: BaseException | None = None
        self._losses: Counter[tuple[int, int] | None] = Counter()

    def finish(self, worker: int, reply: Reply) -> None:
        self._answer = worker, reply
        self._done.set()

    def fail(self, error: BaseException) -> None:
        self._error = error
        self._done.set()

    def cancel(self) -> None:
        self.cancelled = True

    def result(self) -> tuple[int, Outcome]:
        self._done.wait()
        if self._answer is None:
            raise self._error or DataflowError("the task's result was taken twice")
        worker, reply = self._answer
        outcome = reply()
        self._answer = None
        return worker, outcome

    def lost(self, activity: Activity | None, how: str) -> None:
        """Note a worker's loss on this task, and blame a place where that keeps happening."""
        place = activity and (activity.position, activity.index_in_source)
        self._losses[place] += 1
        self.task = replace(self.task, careful=True)
        if self._losses[place] >= _LOSSES_TO_BLAME:
            self.blame(
                activity,
                f"in each of {_LOSSES_TO_BLAME} attempts the worker {how}",
                "look for a crash or a lack of memory in that step; on_error='skip' goes past it",
            )

    def blame(self, activity: Activity | None, reason: str, remedy: str, stack: str = "") -> None:
        """Have the next attempt treat the sample as failed, so that `on_error` deals with it."""
        if activity is None:
            self.fail(DataflowError(f"outside any sample, {reason}\n{stack}".strip()))
            self.cancelled = True
            return
        index = activity.index_in_source
        error = SampleError(
            reason, remedy, path=activity.path, index=index, op=activity.step, traceback=stack
        )
        place = activity.position, index
        if place in self.task.known:  # Leaving the sample out did not help.
            self.fail(error)
            self.cancelled = True
        self.task = replace(self.task, known={**self.task.known, place: error})
