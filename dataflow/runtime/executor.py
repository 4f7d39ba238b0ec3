"""What the loader needs of an executor, and the one that runs tasks in the caller."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from dataflow.runtime.task import Outcome, Program, Task
from dataflow.sample import Context


class Ticket(Protocol):
    """A task that was submitted."""

    @property
    def task(self) -> Task: ...

    def result(self) -> tuple[int, Outcome]:
        """Wait for the outcome, and the number of the worker that made it. Call it once."""

    def cancel(self) -> None: ...


class Executor(Protocol):
    @property
    def prefetch(self) -> int:
        """How many tasks to keep submitted."""

    @property
    def restarts(self) -> int:
        """How many workers have been replaced."""

    def submit(self, task: Task) -> Ticket: ...

    def close(self) -> None: ...


# Makes an executor. Whatever can be refused is refused before this is called.
Starter = Callable[[], Executor]


@dataclass
class InlineExecutor:
    """Runs each task when its result is asked for."""

    program: Program
    restarts: int = 0

    @property
    def prefetch(self) -> int:
        return 2 if self.program.remote else 0

    def submit(self, task: Task) -> Ticket:
        self.program.announce(task)
        return _Deferred(self.program, task)

    def close(self) -> None:
        pass


@dataclass
class _Deferred:
    program: Program
    task: Task

    def result(self) -> tuple[int, Outcome]:
        return 0, self.program.run(self.task, Context())

    def cancel(self) -> None:
        pass
