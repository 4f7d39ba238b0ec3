"""Readers: a tree that has been opened. They hold no position, and are pickled to the workers.

A `Request` goes down the tree of readers, each of which turns it into requests for its inputs.
Rows come back up, one at a time. A new step's reader derives from one of two classes:
`RowwiseReader` if it changes each row, or `OrderReader` if it picks or reorders rows.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataflow.core.arrays import Array, Indices
from dataflow.core.rng import DRAW_STREAM, INPUT_STREAM, ORDER_STREAM, derive, derive_all
from dataflow.core.rows import Context, Row
from dataflow.plan.order.blocks import Blocks


@dataclass(frozen=True, eq=False, repr=False)
class Request:
    """Asks a reader for rows. On the way down, `indices` change and `positions` do not."""

    indices: Indices  # The rows' numbers in the reader that is asked.
    positions: Indices  # Their places in the epoch's final order, which decide the ops' draws.
    seed: int = 0
    epoch: int = 0
    context: Context = field(default_factory=Context)
    sinks: Sequence[dict[str, Array]] | None = None  # For each row, its columns' batch memory.
    columns: frozenset[str] | None = None  # If given, a source need only read these.
    blocks: Indices | None = None  # The ids of the stored blocks that are needed now and next.
    scattered: bool = False  # The rows lie far apart, and those of the next request among them.

    def blank_rows(self) -> Iterator[Row]:
        """A row without values for each index, for a source to fill."""
        keys = derive_all(self.begin_draws(), self.positions)
        for key, position, index in zip(
            keys.tolist(), self.positions.tolist(), self.indices.tolist(), strict=True
        ):
            yield Row({}, key, self.context, position, index)

    def begin_draws(self) -> int:
        """Tell the context the epoch, and give the key that a position turns into a row's key."""
        self.context.epoch = self.epoch
        return derive(self.seed, DRAW_STREAM, self.epoch)

    def order_key(self, salt: int) -> int:
        """The random key of a step that reorders rows in each epoch. `salt` tells steps apart."""
        return derive(self.seed, ORDER_STREAM, self.epoch, salt)

    def for_input(self, number: int) -> Request:
        """The request for one of several inputs. All but the first get a seed of their own."""
        return replace(self, seed=derive(self.seed, INPUT_STREAM, number)) if number else self

    def at(self, indices: Indices) -> Request:
        return replace(self, indices=indices)

    def part(self, rows: NDArray[np.intp]) -> Request:
        """The request for some of these rows, given by their numbers within it."""
        sinks = None if self.sinks is None else [self.sinks[row] for row in rows]
        return replace(
            self, indices=self.indices[rows], positions=self.positions[rows], sinks=sinks
        )


class Route(NamedTuple):
    """A request that a reader passes on to one of its inputs."""

    reader: Reader
    request: Request
    # For each of its rows, the row of the first request that it serves. None: the same row.
    rows: NDArray[np.intp] | None = None
    input: int = 0  # The number of `reader` among the inputs.


class Reader(ABC):
    """Produces any of a node's rows on request.

    Keep large state in NumPy arrays, which the workers share. Make descriptors, and other things
    that cannot be pickled, on first use.
    """

    inputs: tuple[Reader, ...] = ()
    lanes: int | None = None  # How many streams of stored blocks this reader's order interleaves.
    serial = -1  # Of a source's reader; see `SourceArgs.serial`.
    # These three are read by `Numbering`.
    reorders = False  # It shuffles, draws or repeats rows.
    numbers_rows = False  # It is that of `with_index`.
    # Of a filter or a split that was moved down the tree: how many `with_index` steps it passed.
    # Those must still number the rows as if none had been left out.
    hidden_from = 0

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, request: Request) -> Iterator[Row]:
        """One row for each index, in order, computed as late as possible.

        A failure is not raised: it is put in the row's `error`.
        """

    @abstractmethod
    def identity(self) -> Any:
        """JSON-safe values that differ whenever the rows or their order do.

        A loader state holds their hash, so changing them makes saved states unusable.
        """

    def order_parameters(self) -> Any:
        """What decides this reader's order besides `identity`, such as its salt. JSON-safe."""
        return None

    def routes(self, request: Request) -> list[Route]:
        """What `read` asks of the inputs. It lets others follow rows without reading them."""
        return []

    def prefetch(self, request: Request) -> None:
        """Start the downloads for a request that is queued. Any thread may call it."""
        for route in self.routes(request):
            route.reader.prefetch(route.request)

    def column(self, request: Request, name: str) -> Array | None:
        """The rows' values in one column, if they can be had without reading row by row."""
        return None

    def substitutes(self, request: Request) -> Sequence[int]:
        """The rows to try first in place of the one that is asked for, if not any will do."""
        return ()

    def blocks(self) -> Blocks | None:
        """How the rows fall into stored blocks, such as Parquet's row groups, if they do."""
        return None

    def stored_order(self) -> tuple[Blocks, Indices] | None:
        """If the rows are merely out of order: their blocks once sorted, and that order."""
        return None

    def warnings(self, world_size: int) -> list[str]:
        """What a new loader should warn of."""
        return []

    def acquire(self) -> None:
        """Open what the workers will share, before they start."""
        return

    def release(self) -> None:
        """Give back memory that was kept for reading."""
        return


class UnaryReader(Reader):
    """A reader with one input, whose length and order it keeps unless it says otherwise."""

    def __init__(self, child: Reader) -> None:
        self.child, self.inputs = child, (child,)

    def child_request(self, request: Request) -> Request:
        """What to ask of the input, in order to answer `request`."""
        return request

    def __len__(self) -> int:
        return len(self.child)

    def read(self, request: Request) -> Iterator[Row]:
        return self.child.read(self.child_request(request))

    def identity(self) -> Any:
        return self.child.identity()

    def routes(self, request: Request) -> list[Route]:
        return [Route(self.child, self.child_request(request))]

    def blocks(self) -> Blocks | None:
        return self.child.blocks()

    def stored_order(self) -> tuple[Blocks, Indices] | None:
        return self.child.stored_order()


class RowwiseReader(UnaryReader):
    """Changes each row alone. Give `name` and `apply`.

    By default the input reads every column, and computes none of them straight into the batch.
    Override `child_request` to pass on the request's `columns` and `sinks` where that is safe.
    """

    name: str  # What errors and `stats()` call this step.

    def apply(self, row: Row) -> None:
        """Change the `values` of a row that has not failed. An exception fails that row."""
        raise NotImplementedError

    def child_request(self, request: Request) -> Request:
        return replace(request, sinks=None, columns=None)

    def transform(self, rows: Iterator[Row], request: Request) -> Iterator[Row]:
        """This step's rows, given those that its input gave for `request`."""
        for row in rows:
            if row.error is None:
                row.run(self.name, self.apply)
            yield row

    def read(self, request: Request) -> Iterator[Row]:
        return self.transform(super().read(request), request)


class OrderReader(UnaryReader):
    """Picks and reorders rows by arithmetic on indices. Give `locate`, `identity` and `__len__`."""

    @abstractmethod
    def locate(self, request: Request) -> Indices:
        """The input's indices for `request.indices`."""

    @abstractmethod
    def identity(self) -> Any: ...

    def child_request(self, request: Request) -> Request:
        return request.at(self.locate(request))

    def column(self, request: Request, name: str) -> Array | None:
        return self.child.column(self.child_request(request), name)

    def blocks(self) -> Blocks | None:
        return None

    def stored_order(self) -> tuple[Blocks, Indices] | None:
        return None


class EpochOrderReader(OrderReader):
    """An order that must be worked out whole. Each process does that once for an epoch."""

    _last: tuple[tuple[int, int], Indices] | None = None

    @abstractmethod
    def epoch_order(self, request: Request) -> Indices:
        """The input's index for every position, under the request's seed and epoch."""

    def locate(self, request: Request) -> Indices:
        last, key = self._last, (request.seed, request.epoch)
        if last is None or last[0] != key:
            last = self._last = key, self.epoch_order(request)
        return last[1][request.indices]


def readers(reader: Reader) -> Iterator[Reader]:
    """`reader` and every reader below it."""
    yield reader
    for below in reader.inputs:
        yield from readers(below)


def merge(routes: list[Route], look_up: Callable[[Route], Any]) -> Any:
    """An entry for each row, from the array that `look_up` gives for the route that serves it.

    Where several serve every row, as in a zip, the first counts. None if any look-up gives None.
    """
    if routes[0].rows is None:
        return look_up(routes[0])
    found = list(map(look_up, routes))
    if any(entries is None for entries in found):
        return None
    merged = np.concatenate(found)
    merged[np.concatenate([route.rows for route in routes])] = merged.copy()
    return merged
