"""Keeps an executor working ahead of the user, across the end of an epoch."""

from __future__ import annotations

import os
import weakref
from collections import deque
from collections.abc import Iterator

from dataflow.runtime.executor import Executor, Ticket
from dataflow.runtime.task import Outcome, Task


class Prefetcher:
    """Owns an executor, which it closes when it is collected or the interpreter exits."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.owner = os.getpid()
        self.close = weakref.finalize(self, executor.close)
        self._upcoming: Iterator[Task] = iter(())
        self._tickets: deque[Ticket] = deque()

    def follow(self, tasks: Iterator[Task]) -> None:
        """Go on with `tasks`, keeping whatever of them is under way already."""
        submitted, self._tickets = self._tickets, deque()
        self._upcoming = tasks
        for _ in range(len(submitted)):
            if (task := next(tasks, None)) is None:
                break
            while submitted and submitted[0].task != task:
                submitted.popleft().cancel()
            self._tickets.append(submitted.popleft() if submitted else self.executor.submit(task))
        for ticket in submitted:
            ticket.cancel()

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
