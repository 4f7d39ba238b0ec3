"""A task in a pool: its answer, and what its failed attempts have shown."""

from __future__ import annotations

import queue
import time
from collections import Counter
from dataclasses import replace

from dataflow.errors import DataflowError, SampleError
from dataflow.plan.recovery import BatchError
from dataflow.runtime.executors.base import Reply
from dataflow.runtime.executors.heartbeat import Activity
from dataflow.runtime.task import Task, TaskResult

# Losses at one place before it is blamed. Fewer could be chance, on a host short of memory.
_LOSSES_TO_BLAME = 3


class Job:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.cancelled = False
        # Unlike an Event, this cannot be left locked by Ctrl-C.
        self._answer: queue.SimpleQueue[tuple[int, Reply] | BaseException] = queue.SimpleQueue()
        self._losses: Counter[tuple[int, int] | None] = Counter()
        self._first_loss = float("inf")

    def finish(self, worker: int, reply: Reply) -> None:
        self._answer.put((worker, reply))

    def fail(self, error: BaseException) -> None:
        self._answer.put(error)

    def cancel(self) -> None:
        self.cancelled = True

    def result(self) -> tuple[int, TaskResult]:
        answer = self._answer.get()
        if isinstance(answer, BaseException):
            raise answer
        worker, reply = answer
        return worker, reply()

    def lost(self, activity: Activity | None, how: str, born: float) -> None:
        """Note a worker's loss on this task, and blame a place where that keeps happening."""
        self.task = replace(self.task, one_at_a_time=True)
        self._first_loss = min(self._first_loss, time.monotonic())
        place = activity and (activity.position, activity.index_in_source)
        if activity is None and self._losses and born < self._first_loss:
            return  # It may have died idle, along with the first.
        self._losses[place] += 1
        if self._losses[place] >= _LOSSES_TO_BLAME:
            self.blame(
                activity,
                f"in each of {_LOSSES_TO_BLAME} attempts the worker {how}",
                "look for a crash or a lack of memory in that step",
            )

    def blame(self, activity: Activity | None, reason: str, remedy: str, stack: str = "") -> None:
        """Have the next attempt treat the sample as failed, so that `on_error` deals with it."""
        if activity is None:
            self.fail(DataflowError(f"outside any sample, {reason}\n{stack}".strip()))
            self.cancelled = True
            return
        index = activity.index_in_source
        kind = BatchError if activity.batched else SampleError
        remedy += "" if activity.batched else "; on_error='skip' goes past it"
        error = kind(
            reason, remedy, path=activity.path, index=index, op=activity.step, traceback=stack
        )
        place = activity.position, index
        if place in self.task.known_failures:  # Leaving the sample out did not help.
            self.fail(error)
            self.cancelled = True
        self.task = replace(self.task, known_failures={**self.task.known_failures, place: error})
