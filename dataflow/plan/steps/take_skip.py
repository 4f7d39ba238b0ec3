"""Take and Skip: the first rows, or those after them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from dataflow.core.arrays import Indices
from dataflow.ops.arguments import at_least, checked
from dataflow.plan.node import OrderNode
from dataflow.plan.order.blocks import Blocks
from dataflow.plan.reader import OrderReader, Reader, Request

T = TypeVar("T")


@dataclass(frozen=True)
class _Slice(OrderNode):
    n: int = checked(at_least(0))

    @property
    def _rows(self) -> slice:
        return slice(self.n) if self.method == "take" else slice(self.n, None)

    def open(self) -> Reader:
        child = self.child.open()
        return _SliceReader(child, range(len(child))[self._rows])

    def stream(self, rows: Iterator[T], key: int) -> Iterator[T]:
        return islice(rows, self._rows.start, self._rows.stop)


@dataclass(frozen=True)
class Take(_Slice):
    """The node of `Dataset.take`, which keeps the first rows.

    Args:
        child: The node whose rows it takes.
        n: As in `Dataset.take`.
        workers: As in `Node`.
    """

    method = "take"


@dataclass(frozen=True)
class Skip(_Slice):
    """The node of `Dataset.skip`, which leaves out the first rows.

    Args:
        child: The node whose rows it takes.
        n: As in `Dataset.skip`.
        workers: As in `Node`.
    """

    method = "skip"


class _SliceReader(OrderReader):
    def __init__(self, child: Reader, rows: range) -> None:
        super().__init__(child)
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def locate(self, request: Request) -> Indices:
        return request.indices + self.rows.start

    def blocks(self) -> Blocks | None:
        blocks = self.child.blocks()
        return None if blocks is None else blocks.span(self.rows.start, self.rows.stop)

    def identity(self) -> Any:
        return ["slice", self.rows.start, self.rows.stop, self.child.identity()]
