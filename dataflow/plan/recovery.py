"""What `on_error` does with a failed sample. Every choice depends on its position alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dataflow.core.rng import derive
from dataflow.core.rows import Row
from dataflow.errors import SampleError
from dataflow.plan.reader import Reader, Request, Skipped

_MOST_ATTEMPTS = 100


class BatchError(SampleError):
    """A step killed or stalled its worker on a whole batch. Leaving a sample out is no cure."""


def recover(reader: Reader, request: Request) -> Iterator[Row]:
    """The requested rows after `on_error`: sound, `Skipped`, or with an error to raise."""
    faults = request.faults
    for row, sample in enumerate(reader.read(request)):
        error = sample.error
        if error is None or isinstance(error, Skipped | BatchError) or faults.on_error == "raise":
            yield sample
            continue
        faults.errors.append(error)
        if faults.on_error == "replace":
            yield _another(reader, request, row)
        else:
            sample.error = Skipped()
            yield sample


def replacement(reader: Reader, request: Request, row: int) -> Row:
    """A stand-in for a row that was left out, since other ranks wait for its batch."""
    request.faults.padded = True
    return _another(reader, request, row)


def _another(reader: Reader, request: Request, row: int) -> Row:
    """Another sample for a row's position. It has an error only if every attempt failed."""
    single = replace(request.part(np.array([row])), sinks=None)
    choices = list(request.fed) or range(len(reader))  # An iterable has only the task's rows.
    length = len(choices)
    attempts = min(length, _MOST_ATTEMPTS)
    start = derive(request.order_key(-1), int(single.positions[0])) % length
    for attempt in range(attempts):
        index = choices[(start + attempt * (length // attempts)) % length]
        sample = next(reader.read(single.at(np.array([index], np.int64))))
        if sample.error is None:
            return sample
        if not isinstance(sample.error, Skipped):
            request.faults.errors.append(sample.error)
    last = request.faults.errors[-1] if request.faults.errors else "a filter left them out"
    sample.error = SampleError(
        f"none of {attempts} other samples could take its place. The last: {last}",
        path=sample.path,
        index=sample.index,
        op="replacing a sample",
    )
    return sample
