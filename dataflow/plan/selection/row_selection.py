"""The bases of `filter`, `split` and `sample`, which look at every row before the first epoch.

They look at the tree without its shuffles and repeats. `filter` and `split` then apply their
choice below those steps, so that it depends on neither the seed nor the epoch.
"""

from __future__ import annotations

import hashlib
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dataflow.core.arrays import Array, Indices
from dataflow.errors import PlanError
from dataflow.plan.node import Node, OrderNode, UnaryNode, walk
from dataflow.plan.order.blocks import Blocks
from dataflow.plan.reader import OrderReader, Reader, Request
from dataflow.plan.source import Source
from dataflow.plan.steps.concat import Concat


@dataclass(frozen=True)
class ScanningNode(OrderNode):
    """A step that looks at every row when it is first opened."""

    # What the look found. The passes copy nodes for each loader, and the copies share this list.
    _memo: list[Any] = field(default_factory=list, kw_only=True, compare=False, repr=False)

    def fixed_input(self) -> Node:
        """The input without its shuffles and repeats, whose rows are the same in every epoch."""
        if self.child.spec.batched and self.reads:
            raise PlanError(f"{self.method} needs single samples", "put it before .batch")
        if (tree := without_reordering(self.child)) is None:
            raise PlanError(
                f"{self.method} needs the same rows in every epoch, and its input draws others",
                f"put {self.method} before mix, sample and any shuffle that is taken from, "
                "zipped or batched",
            )
        return tree

    def once(self, tree: Node, compute: Callable[[], Array], rule: object = None) -> Array:
        """`compute()`, unless it has been done for the rows of `tree` and the same `rule`."""
        origins = [node.args for node in walk(tree) if isinstance(node, Source)]
        key = [origins, tree.open().identity(), self.reads]
        if not self._memo or self._memo[0] != key or self._memo[1] is not rule:
            self._memo[:] = key, rule, compute()
        result: Array = self._memo[2]
        return result


@dataclass(frozen=True)
class SubsetNode(ScanningNode):
    """Keeps some of its rows, in their order."""

    @abstractmethod
    def kept(self, tree: Node) -> Array:
        """Whether each row of `tree`, which is the `fixed_input`, is kept."""

    def open(self) -> Reader:
        return self.lowered().open()

    def lowered(self) -> Node:
        """The same rows from a tree in which the choice is made and stands below the shuffles."""
        return _keep_below_reordering(self.child, self.kept(self.fixed_input()))


def is_random(tree: Node) -> bool:
    """Whether the rows or their order change with the epoch."""
    return any(node.random for node in walk(tree))


def without_reordering(node: Node) -> Node | None:
    """The rows without shuffles and repeats, or None if other rows come in each epoch."""
    if node.reorders:
        return without_reordering(node.children[0])
    if not _commutes_with_subset(node):
        return None if is_random(node) else node
    children = [tree for tree in map(without_reordering, node.children) if tree is not None]
    return node.with_children(tuple(children)) if len(children) == len(node.children) else None


def _commutes_with_subset(node: Node) -> bool:
    """Whether rows can be left out below this node as well as above it."""
    return node.rowwise or node.reorders or isinstance(node, Concat | SubsetNode | _Picked)


def _keep_below_reordering(node: Node, kept: Array) -> Node:
    if not (_commutes_with_subset(node) and any(below.reorders for below in walk(node))):
        return _Picked(node, kept)
    if isinstance(node, SubsetNode):
        return _keep_below_reordering(node.lowered(), kept)
    if isinstance(node, _Picked):  # It is already as low as it can go.
        return _Picked(node, kept)
    lengths = [len((without_reordering(child) or child).open()) for child in node.children[:-1]]
    parts = np.split(kept, np.cumsum(lengths, dtype=np.int64))
    return node.with_children(tuple(map(_keep_below_reordering, node.children, parts)))


@dataclass(frozen=True, eq=False)
class _Picked(UnaryNode):
    kept: Array

    def open(self) -> Reader:
        return _PickedReader(self.child.open(), self.kept)


class _PickedReader(OrderReader):
    def __init__(self, child: Reader, kept: Array) -> None:
        super().__init__(child)
        self.rows = np.flatnonzero(kept)
        self.digest = hashlib.sha256(np.packbits(kept).data).hexdigest()

    def __len__(self) -> int:
        return len(self.rows)

    def locate(self, request: Request) -> Indices:
        return self.rows[request.indices]

    def blocks(self) -> Blocks | None:
        blocks = self.child.blocks()
        return None if blocks is None else blocks.picked(self.rows)

    def identity(self) -> Any:
        return ["picked", self.digest, self.child.identity()]
