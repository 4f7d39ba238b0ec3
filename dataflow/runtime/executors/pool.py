"""The executor over any kind of worker: one queue of tasks, and a driver thread for each worker."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable

from dataflow.errors import DataflowError
from dataflow.runtime.executors.base import Worker
from dataflow.runtime.executors.job import Job
from dataflow.runtime.executors.supervisor import WorkerSupervisor
from dataflow.runtime.task import Task


def prefetch_for(workers: int) -> int:
    """A task running and one waiting for each worker, and slack for one that ends out of turn."""
    return 2 * workers + 1


class Pool:
    """Any worker takes any task, so a slow or lost one holds up no other."""

    def __init__(self, new_worker: Callable[[], Worker], size: int, timeout: float | None) -> None:
        self.prefetch = prefetch_for(size)
        self.closed = False
        self._owner = os.getpid()
        self._queue: deque[Job] = deque()
        self._lock = threading.RLock()  # Ctrl-C could leave it held if taken by way of `_changed`.
        self._changed = threading.Condition(self._lock)
        self._idle = size
        self._failure: BaseException | None = None
        self._lanes = [
            WorkerSupervisor(self, number, new_worker, timeout) for number in range(size)
        ]
        try:
            for lane in self._lanes:
                lane.start()
        except BaseException:
            self.close()
            raise

    @property
    def restarts(self) -> int:
        return sum(lane.restarts for lane in self._lanes)

    def submit(self, task: Task) -> Job:
        job = Job(task)
        with self._lock:
            if self._failure is None:
                self._queue.append(job)
                self._changed.notify()
            else:
                job.fail(self._failure)
        return job

    def take(self, wait: float) -> Job | None:
        """The oldest task for a lane that has none, within `wait` seconds."""
        with self._lock:
            if not self._queue and not self.closed:
                self._changed.wait(wait)
            job = self._pop()
            self._idle -= job is not None
            return job

    def take_spare(self) -> Job | None:
        """A task to queue behind a lane's running one, unless idle lanes could start it sooner."""
        with self._lock:
            return self._pop() if len(self._queue) > self._idle else None

    def rest(self, unfinished: Iterable[Job] = ()) -> None:
        """A lane that took tasks has none again, and gives back those that it did not finish."""
        with self._lock:
            self._idle += 1
            self._queue.extendleft(reversed(list(unfinished)))
            if self._failure is not None:
                self.fail(self._failure)
            elif self._queue:
                self._changed.notify()

    def fail(self, error: BaseException) -> None:
        """Give `error` to every task that waits, now or later."""
        with self._lock:
            self._failure = self._failure or error
            while self._queue:
                self._queue.popleft().fail(self._failure)

    def close(self) -> None:
        if os.getpid() != self._owner:  # A forked child must leave its parent's workers alone.
            return
        with self._lock:
            self.closed = True
            self.fail(DataflowError("the loader was closed"))
            self._changed.notify_all()
        for lane in self._lanes:
            lane.interrupt()
        # Garbage collection can close a pool from one of its own threads.
        if threading.current_thread() not in self._lanes:
            for lane in self._lanes:
                if lane.is_alive():
                    lane.join(5)

    def _pop(self) -> Job | None:
        while self._queue:
            if not (job := self._queue.popleft()).cancelled:
                return job
        return None
