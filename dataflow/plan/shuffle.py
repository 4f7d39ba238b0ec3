"""Shuffle: a new order in every epoch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dataflow.plan.node import UnaryNode, walk
from dataflow.plan.permutation import permute
from dataflow.plan.reader import Indices, OrderReader, Reader, Request


@dataclass(frozen=True)
class Shuffle(UnaryNode):
    """Gives its rows in an order that depends on the seed and the epoch."""

    method = "shuffle"

    def open(self) -> Reader:
        salt = sum(isinstance(node, Shuffle) for node in walk(self.child))
        return _ShuffleReader(self.child.open(), salt)


class _ShuffleReader(OrderReader):
    def __init__(self, child: Reader, salt: int) -> None:
        super().__init__(child)
        self.salt = salt

    def locate(self, request: Request) -> Indices:
        return permute(request.indices, len(self), request.order_key(self.salt))

    def identity(self) -> Any:
        return ["shuffle", self.child.identity()]
