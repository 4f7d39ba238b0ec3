"""MapSamples: a user's function over whole rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec
from dataflow.ops import arguments
from dataflow.ops.arguments import checked
from dataflow.ops.function import Function, UserFunction
from dataflow.plan.node import RowwiseNode
from dataflow.plan.reader import Reader, RowwiseReader
from dataflow.plan.steps.map import epoch_ops, random_ops


@dataclass(frozen=True)
class MapSamples(RowwiseNode):
    """The node of `Dataset.map_samples`, which runs a function on each row's dict.

    Args:
        child: The node whose rows it takes.
        fn: As in `Dataset.map_samples`.
        workers: As in `Node`.
    """

    method = "map_samples"
    fn: Callable[..., Mapping[str, Any]] = checked(arguments.function)

    @property
    def draws(self) -> int:
        return self.child.draws + 1

    def infer(self) -> RowSpec:
        return self.child.spec.rewritten()

    def open(self) -> Reader:
        return _MapSamplesReader(self.child.open(), UserFunction(self.fn), self.child.draws)

    def writes(self, name: str) -> bool:
        return True

    def random_ops(self) -> Iterator[str]:
        return random_ops(Function(self.fn))

    def epoch_ops(self) -> Iterator[str]:
        return epoch_ops(Function(self.fn))

    def describe(self) -> str:
        return f"MapSamples: {UserFunction(self.fn).name}"


class _MapSamplesReader(RowwiseReader):
    def __init__(self, child: Reader, function: UserFunction, draw_id: int) -> None:
        super().__init__(child)
        self.function, self.name = function, function.name
        self.draw_id = draw_id

    def apply(self, row: Row) -> None:
        row.values = self.function.call_for_row(row, self.draw_id, row.values)
