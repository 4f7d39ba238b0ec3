"""A row on its way through the tree, and the surroundings of the task that carries it."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dataflow.core.arrays import Allocate, Array
from dataflow.errors import DataflowError, SampleError

# The sink of a column that is delivered as it is, so that its result may have any shape.
ANY_SHAPE: Array = np.empty(0)


@dataclass
class Context:
    """What the executor lends a task, and what the task records for it."""

    allocate: Allocate = np.empty  # Memory that reaches the user without a copy.
    threaded: bool = False  # Other threads run user code too, so global generators are shared.
    in_worker: bool = False  # This process runs nothing else, so global generators are ours.
    seek_index: Any = None  # The loader's `SeekIndex`, for decoders.
    watch: Callable[[Row, str], None] | None = None  # Told of each step, to name a stuck one.
    seconds: dict[str, float] = field(default_factory=dict)  # Time spent, by step.
    events: list[tuple[str, float, float]] | None = None  # Step, start and length, when tracing.

    def begin(self, row: Row, step: str) -> float:
        """Note that `step` starts on `row`. Give the result to `end`."""
        if self.watch is not None:
            self.watch(row, step)
        return time.perf_counter()

    def end(self, step: str, began: float) -> None:
        spent = time.perf_counter() - began
        self.seconds[step] = self.seconds.get(step, 0.0) + spent
        if self.events is not None:
            self.events.append((step, began, spent))


class Row:
    """One row, or after `.batch` one batch. Ops replace the entries of `values`.

    An array in `values` that is writable belongs to this sample alone. Memory that others see
    too, such as a source's or a cache's, is handed on as a read-only view.
    """

    __slots__ = (
        "context",
        "count",
        "error",
        "index",
        "key",
        "origins",
        "packed_channels",
        "path",
        "position",
        "sinks",
        "values",
    )

    def __init__(
        self,
        values: dict[str, Any],
        key: int,
        context: Context,
        position: int = 0,
        index: int = 0,
        path: str | None = None,
    ) -> None:
        self.values = values
        self.key = key  # All of the sample's randomness: `Rng(key, draw_id)`.
        self.context = context
        self.position = position  # In the epoch's final order.
        self.index = index  # In its source.
        self.path = path
        self.count = 1  # How many samples a batch holds.
        self.origins: dict[Any, tuple[int, int]] | None = (
            None  # Where a map needs native positions.
        )
        self.packed_channels: dict[str, int] | None = None  # By column, where no spec knows them.
        self.sinks: dict[str, Array] | None = None
        self.error: SampleError | None = None

    def output(self, column: str, shape: tuple[int, ...], dtype: Any) -> Array:
        """Uninitialised memory for a result: the column's place in its batch, where that fits."""
        sink = self.sinks.pop(column, None) if self.sinks else None
        if sink is ANY_SHAPE:
            return self.context.allocate(shape, np.dtype(dtype))
        if sink is not None and sink.shape == shape and sink.dtype == dtype:
            return sink
        return np.empty(shape, dtype)

    def run(self, name: str, step: Callable[[Row], None]) -> None:
        """Apply `step`, timed and watched under `name`. An exception becomes `error`."""
        began = self.context.begin(self, name)
        try:
            step(self)
        except Exception as cause:
            self.fail(name, cause)
        self.context.end(name, began)

    def fail(self, step: str, cause: Exception) -> None:
        """Record that `step` raised `cause`. Later steps pass the sample on untouched."""
        import traceback

        if isinstance(cause, DataflowError):
            reason, remedy = cause.reason, cause.remedy
        else:
            reason, remedy = f"{type(cause).__name__}: {cause}", None
        self.values = {}
        self.error = SampleError(
            reason,
            remedy,
            path=self.path,
            index=self.index,
            op=step,
            cause=cause,
            traceback="".join(traceback.format_exception(cause)),
        )
