"""WithIndex: each row's number, as a column."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec, Spec
from dataflow.errors import PlanError
from dataflow.plan.node import Narrow, Node, RowwiseNode, walk
from dataflow.plan.order.numbering import Numbering
from dataflow.plan.reader import Reader, Request, RowwiseReader

INDEX = "index"


@dataclass(frozen=True)
class WithIndex(RowwiseNode):
    """The node of `Dataset.with_index`, which adds the column `index`.

    Args:
        child: The node whose rows it takes.
        workers: As in `Node`.
    """

    method = "with_index"
    passes_values = True

    def infer(self) -> RowSpec:
        spec = self.child.spec
        if spec.batched:
            raise PlanError("with_index numbers single samples", "put it before .batch")
        if INDEX in spec:
            raise PlanError(f"with_index finds a column {INDEX!r} already", "rename that one first")
        return spec.updated({INDEX: Spec.array(np.int64, owner="")})

    def writes(self, name: str) -> bool:
        return name == INDEX

    def for_columns(self, names: tuple[str, ...], narrow: Narrow) -> Node:
        below = narrow(self.child, (name for name in names if name != INDEX))
        return self.with_children((below,)) if INDEX in names else below

    def open(self) -> Reader:
        streamed = any(not (node.children or node.sized) for node in walk(self))
        return _IndexReader(self.child.open(), streamed)


class _IndexReader(RowwiseReader):
    numbers_rows = True

    def __init__(self, child: Reader, streamed: bool) -> None:
        super().__init__(child)
        # An iterable's rows bring their numbers along.
        self.numbering = None if streamed else Numbering(self, whole_zips=False)

    def child_request(self, request: Request) -> Request:
        columns = request.columns
        return request if columns is None else replace(request, columns=columns - {INDEX})

    def column(self, request: Request, name: str) -> Array | None:
        if name == INDEX and self.numbering is not None:
            return self.numbering.numbers(request)
        return self.child.column(request, name)

    def transform(self, rows: Iterator[Row], request: Request) -> Iterator[Row]:
        numbers = None if self.numbering is None else self.numbering.numbers(request)
        for place, row in enumerate(rows):
            if row.error is None:
                row.values[INDEX] = np.int64(row.index) if numbers is None else numbers[place]
            yield row
