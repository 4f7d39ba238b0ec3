"""The executor over any kind of worker: one queue of tasks, and a driver thread for each worker."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

from dataflow.runtime.executors.base import Worker
from dataflow.runtime.executors.job import Job, JobQueue
from dataflow.runtime.executors.supervisor import WorkerSupervisor
from dataflow.runtime.task import Task


def tasks_ahead(workers: int) -> int:
    """A task running and one waiting for each worker, and one more in case one ends out of turn."""
    return 2 * workers + 1


class Pool:
    """Any worker takes any task, so a slow or lost one holds up no other."""

    def __init__(self, new_worker: Callable[[], Worker], size: int, timeout: float | None) -> None:
        self.tasks_ahead = tasks_ahead(size)
        self._owner = os.getpid()
        self._queue = JobQueue(size)
        self._threads = [WorkerSupervisor(self._queue, n, new_worker, timeout) for n in range(size)]
        try:
            for thread in self._threads:
                thread.start()
        except BaseException:
            self.close()
            raise

    @property
    def restarts(self) -> int:
        return sum(thread.restarts for thread in self._threads)

    def submit(self, task: Task) -> Job:
        self._queue.put(job := Job(task))
        return job

    def close(self) -> None:
        if os.getpid() != self._owner:  # A forked child must leave its parent's workers alone.
            return
        self._queue.close()
        for thread in self._threads:
            thread.interrupt()
        # Garbage collection can close a pool from one of its own threads.
        if threading.current_thread() not in self._threads:
            for thread in self._threads:
                if thread.is_alive():
                    thread.join(5)
