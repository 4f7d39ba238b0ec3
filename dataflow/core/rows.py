"""A row on its way through the tree, and the context of the task that carries it."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from dataflow.core.arrays import Allocate, Array
from dataflow.core.spec import no_such_column
from dataflow.errors import DataflowError, OpError, SampleError

OnError = Literal["raise", "skip", "replace"]
StreamRow = tuple[dict[str, Any], str | None, int]  # Its values, its path and its source index.

# A sink is the place in a batch's memory where a column's last op may write its result. This one
# stands for a column that the batch only lists, so that its result may have any shape.
ANY_SHAPE: Array = np.empty(0)

RUNNING: ContextVar[Row | None] = ContextVar("running", default=None)  # For `notice`.


@dataclass(eq=False, repr=False)
class Faults:
    """How a task is to treat failed rows, and what came of it. `plan/recovery.py` acts on it."""

    on_error: OnError = "raise"
    never_empty: bool = False  # Other ranks wait for this batch, so it cannot be left out.
    handled: list[SampleError] = field(default_factory=list)  # Skipped or replaced.
    padded: bool = False  # A row stands in only to keep the ranks in step.


@dataclass(eq=False, repr=False)
class Context:
    """What all rows of one task share: what the executor lends them, and what they record."""

    allocate: Allocate = np.empty  # Memory that reaches the user without a copy.
    epoch: int | None = None  # None where an op is called alone.
    threaded: bool = False  # Other threads run user code too, so global generators are shared.
    in_worker: bool = False  # This process runs nothing else, so global generators are ours.
    seek_index: Any = None  # The loader's `SeekIndex`, for decoders.
    watch: Callable[[Row, str], None] | None = None  # Told of each op, to name one that is stuck.
    faults: Faults = field(default_factory=Faults)
    # Rows that killed or stalled a worker in earlier attempts, by (position, index).
    known_failures: Mapping[tuple[int, int], SampleError] = field(default_factory=dict)
    one_at_a_time: bool = False  # No bulk kernels, so that a crash can be blamed on one row.
    together: int = 1  # How many rows the running step has at once.
    stream_rows: Mapping[int, StreamRow] = field(default_factory=dict)  # Sent by the driver.
    seconds: dict[str, float] = field(default_factory=dict)  # Time spent, by op or step.
    events: list[tuple[str, float, float]] | None = None  # Name, start and length, when tracing.
    notices: dict[str, str] = field(default_factory=dict)  # The first warning on each topic.
    for_loader: bool = False  # The driver gives the `notices`, so they are not given here.
    # Takes over each copy of a value to its place, and has it done before the batch is read.
    defer_copy: Callable[[Array, Array], None] | None = None

    def known_epoch(self) -> int:
        if self.epoch is None:
            raise OpError("it needs the epoch, which only a loader knows", "use it in a map")
        return self.epoch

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


@dataclass(slots=True, eq=False, repr=False)
class Row:
    """One sample, or after `.batch` one batch. Ops replace the entries of `values`.

    A writable array in `values` belongs to this row alone. Memory that others see too, such as a
    source's or a cache's, is handed on as a read-only view.
    """

    values: dict[str, Any]
    key: int  # All of the sample's randomness: `Rng(key, draw_id)`.
    context: Context
    position: int = 0  # In the epoch's final order.
    index: int = 0  # In its source.
    path: str | None = None
    count: int = 1  # How many samples a batch holds.
    # Where each image's top-left pixel lies in the original, if an op such as CropNative asks.
    origins: dict[Any, tuple[int, int]] | None = None
    # The true channel count of columns in a layout that pads it, where no spec knows it.
    packed_channels: dict[str, int] | None = None
    sinks: dict[str, Array] | None = None
    error: SampleError | None = None
    set_aside: dict[str, Any] | None = None  # Columns of our own, while a function has the row.

    def value(self, column: str) -> Any:
        """The value in a column that a user named, and that the row may lack."""
        if column not in self.values:
            raise OpError(*no_such_column(column, self.values))
        return self.values[column]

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
        known = self.context.known_failures
        if known and (error := known.get((self.position, self.index))):
            self.values, self.error = {}, error
            return
        began, outer = self.context.begin(self, name), RUNNING.set(self)
        try:
            step(self)
        except Exception as cause:
            self.fail(name, cause)
        finally:
            RUNNING.reset(outer)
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
            path=self.path if self.count == 1 else None,  # A batch's is only its first sample's.
            index=self.index,
            samples=self.count,
            op=step,
            cause=cause,
            traceback="".join(traceback.format_exception(cause)),
        )
