"""Where a loader's time goes."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from dataflow.errors import warn
from dataflow.runtime.executors.slow_steps import Verdict
from dataflow.runtime.seek_index import SeekUsage
from dataflow.runtime.task import TaskResult

# A worker, an op, its start and its length. The user's waits for batches count as worker -1.
Event = tuple[int, str, float, float]


@dataclass(eq=False, repr=False)
class Stats:
    """Totals over the tasks whose results were handed out. Time between loops is left out."""

    samples: int = 0
    batches: int = 0
    seconds: float = 0.0
    waited: float = 0.0
    busy: float = 0.0
    op_seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    events: list[Event] | None = None  # When tracing.
    verdict: Verdict | None = None
    _last: float = 0.0

    def begin_loop(self) -> None:
        self._last = time.perf_counter()

    def add_task(self, result: TaskResult) -> None:
        for part in result.parts:
            self.add_task(part)
        self.busy += result.busy
        for name, seconds in result.seconds.items():
            self.op_seconds[name] += seconds
        if self.events is not None:
            self.events += [(result.worker, *event) for event in result.events or ()]
        if result.watched and self.verdict is not None:
            samples = 0 if result.parts else sum(row.samples for row in result.rows)
            if message := self.verdict.add(result.watched, samples):
                warn(message, stacklevel=5)

    def add_batch(self, samples: int, asked: float) -> None:
        now = time.perf_counter()
        self.samples += samples
        self.batches += 1
        self.waited += now - asked
        self.seconds += now - self._last
        self._last = now
        if self.events is not None:
            self.events.append((-1, "wait", asked, now - asked))

    def report(self, workers: int, restarts: int, seek: SeekUsage | None) -> dict[str, Any]:
        return {
            "samples": self.samples,
            "batches": self.batches,
            "seconds": self.seconds,
            "samples_per_second": self.samples / self.seconds if self.seconds else 0.0,
            "wait_seconds": self.waited,
            "op_seconds": dict(self.op_seconds),
            "worker_seconds": self.busy,
            "workers": workers,
            "worker_restarts": restarts,
            "seek_index_entries": seek and seek.entries,
            "seek_index_bytes": seek and seek.bytes,
            "seek_index_full": seek and seek.full,
        }
