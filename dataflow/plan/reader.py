"""Readers are a tree opened for work: they hold no position, and are pickled to the workers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dataflow.core.arrays import Array
from dataflow.core.rng import DRAW_STREAM, INPUT_STREAM, ORDER_STREAM, derive, derive_all
from dataflow.core.rows import Context, Row
from dataflow.errors import SampleError
from dataflow.plan.order.blocks import Blocks

Indices = NDArray[np.int64]
FedRow = tuple[dict[str, Any], str | None, int]  # Its values, path and index in its source.
OnError = Literal["raise", "skip", "replace"]


class Skipped(SampleError):
    """The `error` of a row that is to be left out without stopping the run."""

    def __init__(self, reason: str = "left out", remedy: str | None = None) -> None:
        super().__init__(reason, remedy)


@dataclass
class Faults:
    """How one task treats its failed samples, and which have failed."""

    on_error: OnError = "raise"
    never_empty: bool = False  # Other ranks wait for this batch.
    # Samples that killed or stalled a worker before, by (position, index in the source).
    known_failures: Mapping[tuple[int, int], SampleError] = field(default_factory=dict)
    one_at_a_time: bool = False  # Run one sample at a time, so that a crash can be blamed on one.
    errors: list[SampleError] = field(default_factory=list)
    padded: bool = False  # A sample stands in only to keep the ranks in step.


@dataclass(frozen=True)
class Request:
    """Asks a reader for rows. It goes down the tree with new `indices`, the same `positions`."""

    indices: Indices  # Into the rows of the reader that is asked.
    positions: Indices  # In the epoch's final order: they alone decide the draws.
    seed: int = 0
    epoch: int = 0
    context: Context = field(default_factory=Context)
    faults: Faults = field(default_factory=Faults)
    sinks: Sequence[dict[str, Array]] | None = None  # Where each row's columns are wanted.
    members: Indices | None = None  # The samples of the one batch asked for, if the loader deals.
    columns: frozenset[str] | None = None  # If given, a source need only read these.
    fed: Mapping[int, FedRow] = field(default_factory=dict)  # Rows from the driver, by index.
    blocks: Indices | None = None  # The stored blocks that the order needs now and next.
    ahead: bool = False  # Only start fetching, for a task that waits: every sample is `Skipped`.

    def samples(self) -> Iterator[Row]:
        """A sample without values for each row, for a reader to fill."""
        keys = derive_all(derive(self.seed, DRAW_STREAM, self.epoch), self.positions)
        known = self.faults.known_failures
        for key, position, index in zip(
            keys.tolist(), self.positions.tolist(), self.indices.tolist(), strict=True
        ):
            row = Row({}, key, self.context, position, index)
            if self.ahead:
                row.error = Skipped()
            elif known:
                row.error = known.get((position, index))
            yield row

    def order_key(self, salt: int) -> int:
        """The random key of a node that reorders rows anew in each epoch."""
        return derive(self.seed, ORDER_STREAM, self.epoch, salt)

    def branch(self, number: int) -> Request:
        """The request for one of a node's inputs, which shuffles and draws on its own."""
        return replace(self, seed=derive(self.seed, INPUT_STREAM, number)) if number else self

    def as_one_batch(self) -> Request:
        """The request for the one batch that holds these samples; see `Reader.batching`."""
        first = self.positions[:1]
        return replace(self, indices=first, positions=first, members=self.indices)

    def at(self, indices: Indices) -> Request:
        return replace(self, indices=indices)

    def part(self, rows: NDArray[np.intp]) -> Request:
        """The request for some of these rows, given by their numbers within it."""
        sinks = None if self.sinks is None else [self.sinks[row] for row in rows]
        return replace(
            self, indices=self.indices[rows], positions=self.positions[rows], sinks=sinks
        )


@dataclass(frozen=True)
class Batching:
    """Lets the loader choose the samples of each batch, and so shard and resume by sample."""

    samples: int
    size: int
    drop_last: bool = False
    contiguous: bool = False  # Neighbours in the order belong in one batch, not on different ranks.


class Reader(ABC):
    """Produces any of a node's rows on request. Large state belongs in NumPy arrays, which the
    workers share; descriptors and other things that cannot be pickled are made on first use."""

    reads_files = False  # It is a source whose files another host may lack.
    remote = False  # It gains from hearing of a task early.
    classes: list[str] | None = None  # The name of each label, where a source has them.
    label_column: str | None = "label"  # Where that source puts those labels.
    lanes: int | None = None  # Of an order that interleaves stored blocks.

    @property
    def inputs(self) -> tuple[Reader, ...]:
        return ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, request: Request) -> Iterator[Row]:
        """One sample for each index, in order, as late as possible. A failure is in its `error`."""

    @abstractmethod
    def identity(self) -> Any:
        """JSON-safe values that stand for the rows and their order, in a state's fingerprint."""

    def batching(self) -> Batching | None:
        """Set if the rows are batches that can be asked for by `Request.members`."""
        return None

    def gather(self, request: Request, table: Callable[[Reader], Array]) -> Array:
        """For each row, its entry in a table of the source that it comes from. Reads no row."""
        entries: Array = table(self)[request.indices]
        return entries

    def column(self, request: Request, name: str) -> Array | None:
        """The rows' values in one column, if they can be had without reading row by row."""
        return None

    def blocks(self) -> Blocks | None:
        """How the rows fall into stored blocks, if they do."""
        return None

    def stored_labels(self) -> Array | None:
        """From a source with blocks: a number for each row, which is the same where labels are."""
        return None

    def image_sizes(self) -> Array | None:
        """Each row's (height, width), from a source that knows them without opening the images."""
        return None

    def warnings(self, world_size: int) -> list[str]:
        """What the user should be warned of."""
        return []

    def file_versions(self, remote: bool) -> Iterator[Any]:
        """Values that change when a source's files do. Servers are asked only if `remote`."""
        return iter(())

    def acquire(self) -> None:
        """Take hold of what the workers will share, before they start."""
        return

    def release(self) -> None:
        """Give back memory that was kept for reading."""
        return


def readers(reader: Reader) -> Iterator[Reader]:
    """`reader` and every reader below it."""
    yield reader
    for below in reader.inputs:
        yield from readers(below)


class UnaryReader(Reader):
    """A reader over one other, whose length and order it keeps unless it says otherwise."""

    def __init__(self, child: Reader) -> None:
        self.child = child

    @property
    def inputs(self) -> tuple[Reader, ...]:
        return (self.child,)

    def __len__(self) -> int:
        return len(self.child)

    def identity(self) -> Any:
        return self.child.identity()

    def batching(self) -> Batching | None:
        return self.child.batching()

    def blocks(self) -> Blocks | None:
        return self.child.blocks()

    def gather(self, request: Request, table: Callable[[Reader], Array]) -> Array:
        return self.child.gather(request, table)


class OrderReader(UnaryReader):
    """Picks and reorders its child's rows by arithmetic on indices, and reads nothing itself."""

    @abstractmethod
    def locate(self, request: Request) -> Indices:
        """The child's indices for `request.indices`."""

    @abstractmethod
    def identity(self) -> Any: ...

    def batching(self) -> None:
        return None

    def blocks(self) -> Blocks | None:
        return None

    def gather(self, request: Request, table: Callable[[Reader], Array]) -> Array:
        return self.child.gather(request.at(self.locate(request)), table)

    def column(self, request: Request, name: str) -> Array | None:
        return self.child.column(request.at(self.locate(request)), name)

    def read(self, request: Request) -> Iterator[Row]:
        return self.child.read(request.at(self.locate(request)))
