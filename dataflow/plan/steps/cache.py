"""Cache: keeps its input's rows, so that they are computed once."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from dataflow.core import checks
from dataflow.core.spec import RowSpec
from dataflow.errors import PlanError
from dataflow.ops.base import Op
from dataflow.ops.function import Function, UserFunction
from dataflow.ops.views import Views
from dataflow.plan.caching.folder import checked_folder, refuse_among_data
from dataflow.plan.caching.keys import Stores
from dataflow.plan.caching.reader import CacheReader
from dataflow.plan.node import Node, UnaryNode, walk
from dataflow.plan.reader import Reader
from dataflow.plan.steps.map import Map
from dataflow.plan.stream_source import StreamArgs


@dataclass(frozen=True)
class Cache(UnaryNode):
    """Keeps up to `max_bytes` of rows in the host's shared memory, or in the folder `path`."""

    method = "cache"
    rowwise = True
    path: str | os.PathLike[str] | None = None
    max_bytes: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.path is not None:
            object.__setattr__(self, "path", checked_folder("cache's path", self.path))
        if self.max_bytes is not None:
            budget = checks.whole_number("cache's max_bytes", self.max_bytes, 0)
            object.__setattr__(self, "max_bytes", budget)

    @cached_property
    def _stores(self) -> Stores:
        return Stores()

    def with_children(self, children: tuple[Node, ...]) -> Node:
        """Every tree that the passes make of this one finds the same rows."""
        node = replace(self, child=children[0])
        vars(node)["_stores"] = self._stores
        return node

    def infer(self) -> RowSpec:
        row = self.child.spec
        if row.batched:
            raise PlanError(
                "cache keeps single samples, since a batch's members depend on the ranks",
                "put .cache() before .batch()",
            )
        for node in walk(self.child):
            if isinstance(getattr(node, "origin", None), StreamArgs):
                raise PlanError(
                    f"cache finds rows by their index, and those of {node.name} have none",
                    "use a source with a length, such as FromSequence",
                )
            if name := next(_random_steps(node), None):
                raise PlanError(
                    f"{name} is random and stands before cache, so every epoch would repeat the "
                    "first one's draws",
                    f"put .cache() before {name}",
                )
        if self.path is not None:
            refuse_among_data("cache's path", self.path, self.child)
        return row

    def open(self) -> Reader:
        child, folder = self.child.open(), None if self.path is None else Path(self.path)
        return CacheReader(
            child, lambda rows: self._stores.open(self.child, child, rows, folder, self.max_bytes)
        )

    def describe(self) -> str:
        budget = "" if self.max_bytes is None else f", max_bytes={self.max_bytes}"
        return f"Cache({'in memory' if self.path is None else repr(self.path)}{budget})"


def _random_steps(node: Node) -> Iterator[str]:
    if isinstance(node, Map):
        for op in node.ops:
            yield from _random_ops(op)
    elif callable(fn := getattr(node, "fn", None)):
        yield from _random_ops(Function(fn))


def _random_ops(op: Op) -> Iterator[str]:
    """A function has a draw id whether or not it draws, and so has `Views`."""
    if isinstance(op, Function):
        if UserFunction(op.fn)._takes_rng:
            yield op.name
    elif not isinstance(op, Views) and op._draw_count > sum(part._draw_count for part in op._parts):
        yield op.name
    for part in op._parts:
        yield from _random_ops(part)
