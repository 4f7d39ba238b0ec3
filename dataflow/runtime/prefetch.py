"""Keeps an executor working ahead of the user, across the end of an epoch."""

from __future__ import annotations

import itertools
import os
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from dataflow.runtime.executors.base import Executor, Starter, Ticket
from dataflow.runtime.task import Task, TaskResult

# An epoch's tasks, given the seed, the epoch and the cursor.
Tasks = Callable[[int, int, int], Iterator[Task]]


class Prefetcher:
    """Starts an executor when it needs one, and closes it when it is collected, or at exit."""

    def __init__(self, start: Starter, tasks: Tasks, across_epochs: bool) -> None:
        self._across_epochs = across_epochs
        self._start = start
        self._tasks = tasks
        self._run: _Run | None = None
        self._earlier_restarts = 0

    @property
    def restarts(self) -> int:
        return self._earlier_restarts + (self._run.executor.restarts if self._run else 0)

    @property
    def running(self) -> bool:
        """A forked child has its parent's executor, but not the threads that drive it."""
        return self._run is not None and self._run.owner == os.getpid()

    def go_to(self, seed: int, epoch: int, cursor: int) -> bool:
        """Go on from there, keeping tasks that are under way. False if the epoch has no more."""
        if self._run is None or not self.running:
            self._run = _Run(self._start())
        run, tickets = self._run, self._run.tickets
        while tickets and _start(tickets[0].task) != (seed, epoch, cursor):
            tickets.popleft().cancel()
        if not tickets:
            tasks = partial(_onwards, self._tasks) if self._across_epochs else self._tasks
            run.upcoming, run.failure = tasks(seed, epoch, cursor), None
            run.fill(1)
        return bool(tickets) and tickets[0].task.epoch == epoch

    def next(self) -> TaskResult:
        """Wait for the result of the oldest task."""
        run = self._run
        assert run is not None
        run.fill(max(1, run.executor.tasks_ahead))
        result = run.tickets[0].result()
        run.tickets.popleft()
        run.fill(run.executor.tasks_ahead, due=False)
        return result

    def run_now(self, task: Task) -> TaskResult:
        """Run a task out of turn, while a loop is under way."""
        assert self._run is not None
        return self._run.executor.submit(task).result()

    def close(self) -> None:
        """Stop the executor, and forget all that was under way."""
        run, self._run = self._run, None
        if run is not None:
            self._earlier_restarts += run.executor.restarts
            run.close()


class _Run:
    """An executor, and the tasks that it has and will get."""

    def __init__(self, executor: Executor) -> None:
        self.close = weakref.finalize(self, executor.close)
        self.executor = executor
        self.owner = os.getpid()
        self.tickets: deque[Ticket] = deque()
        self.upcoming: Iterator[Task] = iter(())
        self.failure: Exception | None = None  # Of an iterable, after the tasks in `tickets`.

    def fill(self, count: int, due: bool = True) -> None:
        """Submit tasks until `count` are out. If `due`, raise an iterable's failure in its turn."""
        while len(self.tickets) < count:
            try:
                task = next(self.upcoming, None)
            except Exception as error:
                task, self.failure = None, error
            if task is None:
                break
            self.tickets.append(self.executor.submit(task))
        if due and self.failure is not None and not self.tickets:
            raise self.failure


def _start(task: Task) -> tuple[int, int, int]:
    return task.seed, task.epoch, task.start


def _onwards(tasks: Tasks, seed: int, epoch: int, cursor: int) -> Iterator[Task]:
    """The rest of an epoch's tasks, and then those of every later epoch."""
    yield from tasks(seed, epoch, cursor)
    for later in itertools.count(epoch + 1):
        task = None
        for task in tasks(seed, later, 0):
            yield task
        if task is None:
            return
