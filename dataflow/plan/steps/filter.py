"""Filter: the rows for which a user's function is true."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.rows import Context, Row
from dataflow.core.spec import RowSpec
from dataflow.errors import DataflowError
from dataflow.ops import arguments
from dataflow.ops.arguments import checked, optional
from dataflow.ops.function import Function, UserFunction
from dataflow.plan.node import first_epoch_op, walk
from dataflow.plan.reader import Reader, RowwiseReader
from dataflow.plan.recovery import Skipped
from dataflow.plan.selection.row_selection import SubsetNode, has_fixed_rows
from dataflow.plan.selection.scan import is_drawn, may_draw, narrow, scan
from dataflow.plan.steps.map import epoch_ops, random_ops


@dataclass(frozen=True)
class Filter(SubsetNode):
    """The node of `Dataset.filter`, which keeps the rows for which a function is true.

    Args:
        child: The node whose rows it takes.
        fn, columns: As in `Dataset.filter`.
        workers: As in `Node`.
    """

    method = "filter"
    rowwise = True
    fn: Callable[..., Any] = checked(arguments.function)
    columns: tuple[str, ...] | None = checked(optional(checks.names), default=None)

    @property
    def reads(self) -> tuple[str, ...]:
        return self.columns or ()

    @property
    def drops(self) -> bool:
        return not self.remember(("asked once", self._order_version), self._can_be_asked_once)

    def _can_be_asked_once(self) -> bool:
        """Whether the rows can be chosen in advance: for all epochs, and without an image."""
        if (
            not (self.reads and self.child.sized and has_fixed_rows(self.child))
            or self.spec.batched
        ):
            return False
        if not set(self.reads).isdisjoint(self.spec.with_image().named("image")):
            return False
        needed = narrow(self.child, self.reads)
        if any(self.epoch_ops()) or first_epoch_op(needed):
            return False
        if any(node.works_on_pixels for node in walk(needed)):
            return False
        if self._order_version == 1 or not may_draw(needed):
            return True
        return not is_drawn(self.fixed_input, self.reads)

    @property
    def draws(self) -> int:
        return self.child.draws + self.drops

    def infer(self) -> RowSpec:
        return self.child.spec.having(self.columns or ())

    def open(self) -> Reader:
        if not self.drops:
            return super().open()
        function = UserFunction(self.fn)
        return _StreamingFilterReader(self.child.open(), function, self.columns, self.child.draws)

    def kept(self) -> Array:
        tree = self.fixed_input

        def ask_all(rng: np.random.Generator) -> Array:
            keywords = {"rng": rng} if UserFunction(self.fn)._takes_rng else {}
            kept = np.zeros(len(tree.open()), bool)
            for index, values in enumerate(scan(tree, self.reads)):
                try:
                    kept[index] = bool(self.fn(*values, **keywords))
                except Exception as cause:
                    raise DataflowError(
                        f"{self.describe()} failed on row {index}: {type(cause).__name__}: {cause}"
                    ) from cause
            return kept

        # The generators are seeded once, so that every rank keeps the same rows.
        seeded = partial(UserFunction(ask_all).call, Row({}, 0, Context()), 0)
        kept: Array = self.once("kept", seeded)
        return kept

    def random_ops(self) -> Iterator[str]:
        return random_ops(Function(self.fn))

    def epoch_ops(self) -> Iterator[str]:
        return epoch_ops(Function(self.fn), self.columns)

    def describe(self) -> str:
        columns = "" if self.columns is None else " " + ", ".join(self.columns)
        return f"Filter{columns}: {UserFunction(self.fn).name}"


class _StreamingFilterReader(RowwiseReader):
    """Asks the function about each row as it passes, and marks those it rejects as `Skipped`."""

    def __init__(
        self, child: Reader, function: UserFunction, columns: tuple[str, ...] | None, draw_id: int
    ) -> None:
        super().__init__(child)
        self.function, self.name = function, function.name
        self.columns = columns
        self.draw_id = draw_id

    def apply(self, row: Row) -> None:
        given = [dict(row.values)] if self.columns is None else map(row.value, self.columns)
        if not self.function.call(row, self.draw_id, *given):
            row.values, row.error = {}, Skipped()
