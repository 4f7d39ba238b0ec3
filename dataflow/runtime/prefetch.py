"""Keeps an executor working ahead of the user, across the end of an epoch."""

from __future__ import annotations

import itertools
import os
import weakref
from collections import deque
from collections.abc import Callable, Iterator

from dataflow.runtime.executor import Executor, Ticket
from dataflow.runtime.task import Outcome, Task

# An epoch's tasks, given the seed, the epoch and the cursor.
Tasks = Callable[[int, int, int], Iterator[Task]]


class Prefetcher:
    """Owns an executor, which it closes when it is collected or the interpreter exits."""

    def __init__(self, executor: Executor, tasks: Tasks) -> None:
        self.executor = executor
        self.owner = os.getpid()
        self.close = weakref.finalize(self, executor.close)
        self._tasks = tasks
        self._upcoming: Iterator[Task] = iter(())
        self._tickets: deque[Ticket] = deque()

    def go_to(self, seed: int, epoch: int, cursor: int) -> bool:
        """Go on from there, keeping what is under way already. False if the epoch has no more."""
        tickets = self._tickets
        while tickets and _start(tickets[0].task) != (seed, epoch, cursor):
            tickets.popleft().cancel()
        if not tickets:
            self._upcoming = _onwards(self._tasks, seed, epoch, cursor)
            self._fill(1)
        return bool(tickets) and tickets[0].task.epoch == epoch

    def next(self) -> tuple[Task, int, Outcome]:
        """Wait for the next task. Also gives the number of the worker that ran it."""
        self._fill(max(1, self.executor.prefetch))
        worker, outcome = self._tickets[0].result()
        task = self._tickets.popleft().task
        self._fill(self.executor.prefetch)
        return task, worker, outcome

    def _fill(self, count: int) -> None:
        while len(self._tickets) < count and (task := next(self._upcoming, None)):
            self._tickets.append(self.executor.submit(task))


def _start(task: Task) -> tuple[int, int, int]:
    return task.seed, task.epoch, task.start


def _onwards(tasks: Tasks, seed: int, epoch: int, cursor: int) -> Iterator[Task]:
    yield from tasks(seed, epoch, cursor)
    for later in itertools.count(epoch + 1):
        task = None
        for task in tasks(seed, later, 0):
            yield task
        if task is None:
            return
