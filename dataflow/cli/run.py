"""`dataflow run`: streams epochs and measures the rate."""

from __future__ import annotations

import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from dataflow.cli.terminal import pluralize, progress
from dataflow.runtime.loader import Loader


def known_length(loader: Loader) -> int | None:
    """The batches in an epoch, or None if that is not known in advance."""
    try:
        return len(loader)
    except TypeError:  # A stream, or a filter on pixels.
        return None


def epochs(loader: Loader, count: int, max_batches: int | None) -> Iterator[dict[str, Any]]:
    """Run each epoch under a progress bar, and give its figures."""
    lengths = [n for n in (known_length(loader), max_batches) if n is not None]
    for epoch in range(count):
        before, began, first = loader.stats(), time.perf_counter(), None
        with progress(f"epoch {epoch + 1}/{count}", min(lengths, default=None), "batch") as bar:
            for _ in islice(loader, max_batches):
                now = time.perf_counter()
                first = now - began if first is None else first
                if not bar.disable:
                    rate = (loader.stats()["samples"] - before["samples"]) / (now - began)
                    bar.set_postfix_str(f"{rate:,.0f} samples/s", refresh=False)
                bar.update()
        after = loader.stats()
        yield {
            **_rate(after["samples"] - before["samples"], time.perf_counter() - began),
            "batches": after["batches"] - before["batches"],
            "first_batch_seconds": first,
        }


def _rate(samples: int, seconds: float) -> dict[str, Any]:
    return {"samples": samples, "seconds": seconds, "samples_per_second": samples / seconds}


def summary(loader: Loader, done: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        **_rate(sum(e["samples"] for e in done), sum(e["seconds"] for e in done)),
        "batches": sum(epoch["batches"] for epoch in done),
        "workers": loader.stats()["workers"],
        "epochs": done,
        "errors": [
            {"path": error.path, "index": error.index, "op": error.op, "reason": error.reason}
            for error in loader.errors
        ],
    }


def epoch_line(number: int, epoch: dict[str, Any]) -> str:
    line = (
        f"epoch {number}: {pluralize(epoch['samples'], 'sample')} in {epoch['seconds']:.2f} s, "
        f"{epoch['samples_per_second']:,.0f} samples/s"
    )
    if number == 1 and epoch["first_batch_seconds"] is not None:
        line += f" (with the start: the first batch took {epoch['first_batch_seconds']:.2f} s)"
    return line


def closing_line(result: dict[str, Any]) -> str:
    workers = pluralize(result["workers"], "worker") if result["workers"] else "no workers"
    line = f"Rate: {result['samples_per_second']:,.0f} samples/s with {workers}"
    if later := result["epochs"][1:]:
        rate = sum(e["samples"] for e in later) / sum(e["seconds"] for e in later)
        line += f", and {rate:,.0f} after the first epoch"
    if result["errors"]:
        line += f". {pluralize(len(result['errors']), 'sample')} failed"
    if not later and (result["epochs"][0]["first_batch_seconds"] or 0) > result["seconds"] / 5:
        line += ". The start weighs on so short a run: add --epochs 5 to see the steady rate"
    return line + "."
