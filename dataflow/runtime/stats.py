"""Where a loader's time goes."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from dataflow.runtime.task import TaskResult

# Worker, step, start and length. The consumer's waits are those of worker -1.
Event = tuple[int, str, float, float]


@dataclass
class Stats:
    """Totals over the tasks whose results were handed out. Time between loops is left out."""

    samples: int = 0
    batches: int = 0
    seconds: float = 0.0
    waited: float = 0.0
    busy: float = 0.0
    steps: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    events: list[Event] | None = None  # When tracing.
    _last: float = 0.0

    def begin_loop(self) -> None:
        self._last = time.perf_counter()

    def add_outcome(self, worker: int, outcome: TaskResult) -> None:
        self.busy += outcome.busy
        for step, seconds in outcome.seconds.items():
            self.steps[step] += seconds
        if self.events is not None:
            self.events += [(worker, *event) for event in outcome.events or ()]

    def add_delivery(self, samples: int, asked: float) -> None:
        now = time.perf_counter()
        self.samples += samples
        self.batches += 1
        self.waited += now - asked
        self.seconds += now - self._last
        self._last = now
        if self.events is not None:
            self.events.append((-1, "wait", asked, now - asked))

    def report(self, workers: int, restarts: int) -> dict[str, Any]:
        return {
            "samples": self.samples,
            "batches": self.batches,
            "seconds": self.seconds,
            "samples_per_second": self.samples / self.seconds if self.seconds else 0.0,
            "wait_seconds": self.waited,
            "op_seconds": dict(self.steps),
            "worker_seconds": self.busy,
            "workers": workers,
            "worker_restarts": restarts,
        }
