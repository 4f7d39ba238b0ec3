"""How large a pipeline's tree, and how long its epoch, may be."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from dataflow.errors import PlanError
from dataflow.plan.node import Node

LONGEST_EPOCH = (1 << 63) - 1  # Indices are int64.
_MOST_NODES = 1_000_000
_SHALLOW = 50  # Below this depth, a `RecursionError` comes from something else.
_FLATTEN = "join many datasets in one call, as in first.concat(others), and many ops in one map"


def check_length(node: Node, rows: int) -> None:
    if rows > LONGEST_EPOCH:
        raise PlanError(f"{node.describe()} makes 2**63 rows or more", "repeat the rows less often")


def check_tree(tree: Node) -> None:
    """Trees are walked by recursion, with two frames or more for each level."""
    depth, nodes = tree._extent
    if depth > (deepest := sys.getrecursionlimit() // 2):
        raise PlanError(f"the pipeline is more than {deepest:,} steps deep", _FLATTEN)
    if nodes > _MOST_NODES:
        raise PlanError(
            f"the pipeline has more than {_MOST_NODES:,} steps, if each counts whenever it is used",
            "use repeat, where a dataset is joined to itself",
        )


@contextmanager
def walking(tree: Node) -> Iterator[None]:
    """Some steps take more frames than `check_tree` allows for, so Python's limit comes first."""
    try:
        yield
    except RecursionError:
        if (depth := tree._extent[0]) < _SHALLOW:
            raise
        raise PlanError(
            f"the pipeline is {depth:,} steps deep, which is past Python's recursion limit",
            _FLATTEN,
        ) from None
