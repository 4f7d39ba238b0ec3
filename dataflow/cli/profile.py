"""`dataflow profile`: where the time goes, and what to change."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from dataflow import machine
from dataflow.cli.terminal import counted, progress, table
from dataflow.errors import DataflowError
from dataflow.kernels import native
from dataflow.runtime.loader import Loader

_NEGLIGIBLE_WAIT = 0.05
_BUSY = 0.6
_OVERHEAD = "(between ops)"


def _endless(loader: Loader) -> Iterator[object]:
    while True:
        before = loader.stats()["batches"]
        yield from loader
        if loader.stats()["batches"] == before:
            raise DataflowError("the pipeline gives no batch, so there is nothing to measure")


def measure(loader: Loader, seconds: float, step_seconds: float) -> dict[str, Any]:
    """Consume batches for a while, as a model that takes `step_seconds` for each would."""
    batches, asked = _endless(loader), time.perf_counter()
    next(batches)
    before, began = loader.stats(), time.perf_counter()
    with progress("profiling", None, "batch") as bar:
        while True:
            time.sleep(step_seconds)
            next(batches)
            bar.update()
            if (elapsed := time.perf_counter() - began) >= seconds:
                break
    after = loader.stats()
    samples, busy, waited = (
        after[key] - before[key] for key in ("samples", "worker_seconds", "wait_seconds")
    )
    spent = {
        op: total - before["op_seconds"].get(op, 0) for op, total in after["op_seconds"].items()
    }
    spent[_OVERHEAD] = max(0.0, busy - sum(spent.values()))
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
    bottleneck, advice = diagnose(result)
    return {**result, "bottleneck": bottleneck, "advice": advice}


def diagnose(result: dict[str, Any]) -> tuple[str, list[str]]:
    """The bottleneck, and the changes that would help, best first."""
    workers, cores = result["workers"], result["usable_cores"]
    if result["wait_share"] < _NEGLIGIBLE_WAIT:
        return "the consumer", ["The loader keeps up, so a faster one would not shorten training."]
    if workers and result["worker_use"] < _BUSY:
        return "handing batches over", [
            "The workers are often idle. Make each task larger: batch, or batch more samples.",
            "Send less: leave out columns that are not used, or keep images as uint8.",
        ]
    name = result["ops"][0]["name"]
    advice = _advice(name)
    if workers < cores:
        advice.insert(0, f"Not every usable core has a worker: try --num-workers {cores}.")
    elif workers > cores and name != "read":
        advice.append(f"Use fewer workers: {workers} share {counted(cores, 'core')}.")
    elif name != "read":
        advice.append("Every usable core has a worker: get more cores, or use --executor ray.")
    if native.vector_path() == "python":
        advice.insert(0, f"The C kernels are not in use. To get them, {native.REINSTALL}.")
    return name, advice


def _advice(name: str) -> list[str]:
    if name == "read":
        return [
            "Storage is slow. Copy the data to a local disk, or keep it in memory with `cache`.",
            "More workers than cores help while they wait for files.",
        ]
    if "Decode" in name:
        return [
            "If the decoded images fit in memory, put a `cache` step after Decode.",
            "If they are far larger than the output, Decode(reduce=True) saves time. "
            "It changes pixels.",
        ]
    if name in ("Batch", _OVERHEAD):
        return ["Copying dominates. Use larger batches of smaller values, such as uint8."]
    return [
        f"Give {name} fewer pixels, by cropping or resizing before it.",
        "If it is your own function, a built-in op may do the same, and would fuse.",
    ]


def report(result: dict[str, Any]) -> str:
    each = 1e6 / max(1, result["samples"])
    ops = [
        (f"{op['seconds'] * each:,.0f}", f"{op['share']:.0%}", op["name"]) for op in result["ops"]
    ]
    workers = result["workers"]
    use = f"{workers}, busy {result['worker_use']:.0%} of the time" if workers else "none"
    totals = [
        ("rate", f"{result['samples_per_second']:,.0f} samples/s over {result['seconds']:.1f} s"),
        ("first batch", f"{result['first_batch_seconds']:.2f} s, which is left out of the rest"),
        ("workers", f"{use} ({counted(result['usable_cores'], 'usable core')})"),
        ("consumer", f"waits {result['wait_share']:.0%} of the time"),
    ]
    return "\n".join(
        [
            "Time in each op (--no-optimize times fused ops apart):",
            table([("us/sample", "share", "op"), *ops], right=(0, 1)),
            "\nThe run:",
            table(totals),
            f"\nBottleneck: {result['bottleneck']}",
            *(f"  - {line}" for line in result["advice"]),
        ]
    )


def trace(loader: Loader) -> dict[str, Any]:
    """The run in Chrome's trace format: a track for the consumer, and one for each worker."""
    events = loader._stats.events or []
    zero = min((start for _, _, start, _ in events), default=0.0)
    tracks = [
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": worker + 2, "args": {"name": name}}
        for worker in sorted({event[0] for event in events})
        for name in ["consumer" if worker < 0 else f"worker {worker}"]
    ]
    slices = [
        {
            "ph": "X",
            "name": step,
            "pid": 1,
            "tid": worker + 2,
            "ts": round((start - zero) * 1e6, 3),
            "dur": round(seconds * 1e6, 3),
        }
        for worker, step, start, seconds in events
    ]
    return {"displayTimeUnit": "ms", "traceEvents": [*tracks, *slices]}
