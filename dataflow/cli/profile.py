"""`dataflow profile`: where the time goes, and what to change."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from typing import Any

from dataflow.cli.advice import OVERHEAD, diagnose
from dataflow.cli.terminal import pluralize, progress, table
from dataflow.errors import PlanError
from dataflow.host import machine
from dataflow.plan import Node
from dataflow.runtime.loader import Loader
from dataflow.runtime.stats import Event

# Work counts only once its batch is delivered, so with fewer batches workers would seem idle.
_MIN_BATCHES_PER_WORKER = 4


def _endless(loader: Loader) -> Iterator[object]:
    while True:
        before = loader.stats()["batches"]
        yield from loader
        if loader.stats()["batches"] == before:
            raise PlanError("the pipeline gives no batch, so there is nothing to measure")


def measure(loader: Loader, tree: Node, seconds: float, step_seconds: float) -> dict[str, Any]:
    """Consume batches for a while, as a model that takes `step_seconds` for each would."""
    batches, asked = _endless(loader), time.perf_counter()
    next(batches)
    before, began = loader.stats(), time.perf_counter()
    with progress("profiling", None, "batch") as bar:
        for count in itertools.count(1):
            time.sleep(step_seconds)
            next(batches)
            bar.update()
            enough = (
                count >= _MIN_BATCHES_PER_WORKER * before["workers"]
                or count * step_seconds > seconds
            )
            if (elapsed := time.perf_counter() - began) >= seconds and enough:
                break
    after = loader.stats()
    samples, busy, waited = (
        after[key] - before[key] for key in ("samples", "worker_seconds", "wait_seconds")
    )
    spent = {
        op: total - before["op_seconds"].get(op, 0) for op, total in after["op_seconds"].items()
    }
    spent[OVERHEAD] = max(0.0, busy - sum(spent.values()))
    result = {
        "samples": samples,
        "seconds": elapsed,
        "samples_per_second": samples / elapsed,
        "first_batch_seconds": began - asked,
        "workers": after["workers"],
        "usable_cores": machine.usable_cores(),
        "worker_use": min(1.0, busy / elapsed / max(1, after["workers"])),
        "wait_seconds": waited,
        "wait_share": waited / elapsed,
        "ops": [
            {"name": op, "seconds": total, "share": total / sum(spent.values())}
            for op, total in sorted(spent.items(), key=lambda entry: -entry[1])
        ],
    }
    bottleneck, advice = diagnose(result, tree)
    return {**result, "bottleneck": bottleneck, "advice": advice}


def report(result: dict[str, Any]) -> str:
    scale = 1e6 / max(1, result["samples"])  # From seconds in all to microseconds a sample.
    ops = [
        (f"{op['seconds'] * scale:,.0f}", f"{op['share']:.0%}", op["name"]) for op in result["ops"]
    ]
    workers = result["workers"]
    use = f"{workers}, busy {result['worker_use']:.0%} of the time" if workers else "none"
    totals = [
        ("rate", f"{result['samples_per_second']:,.0f} samples/s over {result['seconds']:.1f} s"),
        ("first batch", f"{result['first_batch_seconds']:.2f} s, which is left out of the rest"),
        ("workers", f"{use} ({pluralize(result['usable_cores'], 'usable core')})"),
        ("consumer", f"waits {result['wait_share']:.0%} of the time"),
    ]
    return "\n".join(
        [
            "Time in each op:",
            table([("us/sample", "share", "op"), *ops], right=(0, 1)),
            "\nThe run:",
            table(totals),
            f"\nBottleneck: {result['bottleneck']}",
            *(f"  - {line}" for line in result["advice"]),
        ]
    )


def trace(events: list[Event]) -> dict[str, Any]:
    """The run in Chrome's trace format: a track for the consumer, and one for each worker."""
    zero = min((start for _, _, start, _ in events), default=0.0)
    tracks = [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": worker + 2, "args": {"name": name}}
        for worker in sorted({event[0] for event in events})
        for name in ["consumer" if worker < 0 else f"worker {worker}"]
    ]
    slices = [
        {"ph": "X", "name": name, "pid": 1, "tid": worker + 2}
        | {"ts": round((start - zero) * 1e6, 3), "dur": round(seconds * 1e6, 3)}
        for worker, name, start, seconds in events
    ]
    return {"displayTimeUnit": "ms", "traceEvents": [*tracks, *slices]}
