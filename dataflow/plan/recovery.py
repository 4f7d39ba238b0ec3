"""All that `on_error` does with a failed row. Every choice depends on the row's position alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dataflow.core.rng import derive
from dataflow.core.rows import Row
from dataflow.errors import SampleError
from dataflow.plan.reader import Reader, Request

_MOST_ATTEMPTS = 100
_REPLACEMENT_SALT = -1


class Skipped(SampleError):
    """The `error` of a row that is left out without stopping the run, as by a filter."""

    def __init__(self, reason: str = "left out", remedy: str | None = None) -> None:
        super().__init__(reason, remedy)


class BatchError(SampleError):
    """A step killed or stalled its worker on a whole batch. Leaving a sample out is no cure."""


def read_rows(reader: Reader, request: Request) -> Iterator[Row]:
    """Rows that are delivered one by one. Each is sound, `Skipped`, or has an error to raise."""
    for number, row in enumerate(_apply_on_error(reader, request)):
        yield _keep_in_step(row, reader, request, number) if isinstance(row.error, Skipped) else row


def read_members(reader: Reader, request: Request) -> Iterator[Row]:
    """The rows of one batch, without those that are left out. If all are, one `Skipped` row."""
    skipped = []
    for row in _apply_on_error(reader, request):
        if isinstance(row.error, Skipped):
            skipped.append(row)
        else:
            yield row
    if len(skipped) == len(request.indices):
        yield _keep_in_step(skipped[0], reader, request, 0)


def _apply_on_error(reader: Reader, request: Request) -> Iterator[Row]:
    faults = request.context.faults
    for number, row in enumerate(reader.read(request)):
        if not (
            row.error is None
            or isinstance(row.error, Skipped | BatchError)
            or faults.on_error == "raise"
        ):
            faults.handled.append(row.error)
            row.error = Skipped()
            if faults.on_error == "replace":
                row = _read_another(reader, request, number)
        yield row


def _keep_in_step(skipped: Row, reader: Reader, request: Request, number: int) -> Row:
    """Where other ranks wait for this one, another row stands in for one that was left out."""
    if not request.context.faults.never_empty:
        return skipped
    request.context.faults.padded = True
    return _read_another(reader, request, number)


def _read_another(reader: Reader, request: Request, number: int) -> Row:
    """Another row for a position of the request. It has an error only if every attempt failed."""
    context = request.context
    single = replace(request.part(np.array([number])), sinks=None)
    choices = list(context.stream_rows) or range(len(reader))  # An iterable has only the task's.
    length, attempts = len(choices), min(len(choices), _MOST_ATTEMPTS)
    start = derive(request.order_key(_REPLACEMENT_SALT), int(single.positions[0])) % length
    for attempt in range(attempts):
        index = choices[(start + attempt * (length // attempts)) % length]
        row = next(reader.read(single.at(np.array([index], np.int64))))
        if row.error is None:
            return row
        if not isinstance(row.error, Skipped):
            context.faults.handled.append(row.error)
    last = context.faults.handled[-1] if context.faults.handled else "a filter left them out"
    row.error = SampleError(
        f"none of {attempts} other samples could take its place. The last: {last}",
        path=row.path,
        index=row.index,
        op="replacing a sample",
    )
    return row
