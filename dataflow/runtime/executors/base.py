"""What a loader needs of an executor, and what the pool needs of a worker."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from dataflow.core.rows import Context
from dataflow.runtime.executors.heartbeat import Activity
from dataflow.runtime.task import Program, Task, TaskResult
from dataflow.runtime.transport.recycling import Recycler


class Ticket(Protocol):
    """A task that was submitted."""

    @property
    def task(self) -> Task: ...

    def result(self) -> TaskResult:
        """Wait for the result. Call it once."""

    def cancel(self) -> None: ...


class Executor(Protocol):
    @property
    def tasks_ahead(self) -> int:
        """How many tasks to keep submitted."""

    @property
    def restarts(self) -> int:
        """How many workers have been replaced."""

    def submit(self, task: Task) -> Ticket: ...

    def close(self) -> None: ...


# Makes an executor. Whatever can be refused is refused before this is called.
Starter = Callable[[], Executor]


@dataclass(eq=False, repr=False)
class InlineExecutor:
    """The executor of `num_workers=0`: it runs each task when its result is asked for."""

    program: Program
    restarts: int = 0
    recycler: Recycler = field(default_factory=Recycler)

    @property
    def tasks_ahead(self) -> int:
        return 2 if self.program.remote else 0

    def submit(self, task: Task) -> Ticket:
        self.program.prefetch(task)
        return _Deferred(self.program, task, self.recycler)

    def close(self) -> None:
        pass


@dataclass(eq=False, repr=False)
class _Deferred:
    program: Program
    task: Task
    recycler: Recycler

    def result(self) -> TaskResult:
        return self.program.run(self.task, Context(self.recycler.allocate))

    def cancel(self) -> None:
        pass


# Workers are the parallelism. Libraries that each start a thread a core would fight over them.
ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMEXPR_NUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
    ),
    "1",
)
WORKER_ENVIRONMENT = {
    # Without these glibc returns each decoded image's pages to the system and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "NO_ALBUMENTATIONS_UPDATE": "1",  # Or each worker would ask the network for news of a release.
}


class WorkerLost(Exception):
    """The worker is gone. The text says how, as in "was killed by SIGKILL"."""


class Worker(Protocol):
    """Runs the tasks sent to it in order. One thread of the driver makes it and calls it.

    `WorkerLost` has it replaced. Any other exception stops the loader.
    """

    def ready(self, timeout: float) -> bool:
        """Wait for it to have loaded the program."""

    def send(self, task: Task) -> None: ...

    def receive(self, timeout: float) -> TaskResult | None:
        """Wait for the result of the oldest task."""

    def activity(self) -> Activity | None:
        """What it is doing, or was doing when it was lost."""

    def stack(self) -> str:
        """Where it is in its code."""

    def stop(self) -> None:
        """Make it stop at once. Any thread may call this, any number of times."""

    def close(self) -> None:
        """Stop it, and free all that it held."""
