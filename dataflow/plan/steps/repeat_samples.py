"""RepeatSamples: repeated augmentation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dataflow.core import checks
from dataflow.core.arrays import Indices
from dataflow.ops.arguments import at_least, checked
from dataflow.plan.limits import LONGEST_EPOCH, check_length
from dataflow.plan.node import OrderNode
from dataflow.plan.reader import OrderReader, Reader, Request
from dataflow.plan.steps.shuffle import is_shuffled, lanes_of


@dataclass(frozen=True)
class RepeatSamples(OrderNode):
    """The node of `Dataset.repeat_samples`, which gives each row several times running.

    Args:
        child: The node whose rows it takes.
        k, keep_length: As in `Dataset.repeat_samples`.
        workers: As in `Node`.
    """

    method = "repeat_samples"
    k: int = checked(at_least(1, LONGEST_EPOCH))
    keep_length: bool = checked(checks.flag, default=False)

    @property
    def reorders(self) -> bool:
        """With `keep_length` it cuts rows off, unless a shuffle lets any of them come."""
        return not self.keep_length or is_shuffled(self.child) or self._order_version == 1

    def open(self) -> Reader:
        child = self.child.open()
        check_length(self, len(child) * (1 if self.keep_length else self.k))
        return _RepeatedReader(child, self.k, self.keep_length)


class _RepeatedReader(OrderReader):
    reorders = True

    def __init__(self, child: Reader, copies: int, keep_length: bool) -> None:
        super().__init__(child)
        self.copies = copies
        self.keep_length = keep_length

    def __len__(self) -> int:
        return len(self.child) * (1 if self.keep_length else self.copies)

    def locate(self, request: Request) -> Indices:
        return request.indices // self.copies

    def warnings(self, world_size: int) -> list[str]:
        if world_size == 1 or self.copies == 1 or not lanes_of(self.child):
            return []
        return [
            "repeat_samples deals a row's copies to different ranks, so several ranks read each "
            "stored block. Use repeat, which keeps a block on one rank, if reading is the limit."
        ]

    def identity(self) -> Any:
        return ["repeat_samples", self.copies, self.child.identity()]
