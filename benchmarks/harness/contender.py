"""What a suite enters into a comparison. Peers' interpreters import this: keep it to the stdlib."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks.harness.environments import OWN

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKER_COUNTS = sorted({CORES, CORES + (CORES + 1) // 2, 2 * CORES})


@dataclass(frozen=True)
class Contender:
    """A module-level function, called with `options` in a fresh process of `environment`.

    For `Bench.race` it yields batches of images for ever; for `Bench.repeat` it returns a dict
    of figures. Its module must import at the top only what every environment has.
    """

    name: str
    function: Callable[..., Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    environment: str = OWN
    sweep: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # The best is used.
    freeze: bool = True  # False for one whose processes take being stopped for a fault.
    beside_peer: bool = False  # True for dataflow in a peer's environment, as it needs for torch.
    baseline: bool = False  # Whether it imports dataflow from the checkout given to --baseline.

    @property
    def is_ours(self) -> bool:
        return self.environment == OWN or self.beside_peer

    def on_baseline(self) -> Contender:
        return replace(self, name=f"{self.name} [baseline]", baseline=True)

    @property
    def target(self) -> str:
        return f"{self.function.__module__}:{self.function.__name__}"

    def candidates(self) -> list[dict[str, Any]]:
        choices = itertools.product(*self.sweep.values())
        return [dict(zip(self.sweep, values, strict=True)) for values in choices]
