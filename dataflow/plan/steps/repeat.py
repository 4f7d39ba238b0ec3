"""Repeat: the whole dataset several times in one epoch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dataflow.core.arrays import Indices
from dataflow.errors import PlanError
from dataflow.ops.arguments import at_least, checked
from dataflow.plan.node import OrderNode
from dataflow.plan.order.blocks import Blocks
from dataflow.plan.order.runs import RunsReader
from dataflow.plan.reader import Reader

_MOST_ROWS = 1 << 60
_MOST_BLOCKS = 1 << 22


@dataclass(frozen=True)
class Repeat(OrderNode):
    """The node of `Dataset.repeat`, which makes several passes over its input.

    Args:
        child: The node whose rows it takes.
        count: As in `Dataset.repeat`.
        workers: As in `Node`.
    """

    method = "repeat"
    reorders = True
    count: int = checked(at_least(1))

    def open(self) -> Reader:
        child = self.child.open()
        if len(child) * self.count > _MOST_ROWS:
            raise PlanError(f"{self.describe()} makes over 2**60 rows", "use a smaller count")
        return RepeatReader(child, self.count, salt=self.salt)


class RepeatReader(RunsReader):
    reorders = True

    def __init__(self, child: Reader, count: int, salt: int) -> None:
        super().__init__([child], salt)
        self.child, self.count = child, count

    def __len__(self) -> int:
        return len(self.child) * self.count

    def find(self, indices: Indices) -> tuple[Indices, Indices]:
        return np.divmod(indices, max(1, len(self.child)))

    def blocks(self) -> Blocks | None:
        blocks = self.child.blocks()
        if blocks is None or not 0 < len(blocks) * self.count <= _MOST_BLOCKS:
            return None
        return Blocks.joined([(blocks, len(self.child))] * self.count)

    def identity(self) -> Any:
        return ["repeat", self.count, self.child.identity()]
