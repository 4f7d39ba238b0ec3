"""What the passes that rewrite a map's ops share."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace

from dataflow.ops.base import Site, past
from dataflow.ops.fused import Ops
from dataflow.optim.base import Pass
from dataflow.plan.map import Map
from dataflow.plan.node import Node, rewrite


class MapPass(Pass):
    """A pass that gives each map new ops."""

    @abstractmethod
    def rewritten(self, ops: Ops, site: Site, notes: list[str]) -> Ops:
        """The new ops. They are used only if something was added to `notes`."""

    def reaches_back(self, before: Ops, ops: Ops) -> bool:
        """Whether there is more to do if a map is joined with the one before it."""
        return False

    def apply(self, tree: Node, notes: list[str]) -> Node:
        def rule(node: Node) -> Node:
            if not isinstance(node, Map):
                return node
            if isinstance(node.child, Map) and self.reaches_back(node.child.ops, node.ops):
                node = joined(node.child, node, notes)
            count = len(notes)
            ops = self.rewritten(node.ops, node.site, notes)
            return replace(node, ops=ops) if len(notes) > count else node

        return rewrite(tree, rule)


def joined(first: Map, second: Map, notes: list[str]) -> Map:
    """Two adjacent maps as one, or `second` if that would change what its ops do."""
    one, other = past(first.ops, first.site), second.site
    # A callable gets listed columns together, and otherwise each image alone.
    same_calls = one.listed == other.listed or len(one.columns) == 1
    if one.columns != other.columns or not same_calls or one.row != other.row:
        return second
    if any(op.reads_origin for op in second.ops):  # The origin starts anew in each map.
        return second
    notes.append(f"joined the maps that meet at {names(second.ops[:1])}: they share their columns")
    workers = min(filter(None, (first.workers, second.workers)), default=0)
    return replace(first, ops=first.ops + second.ops, workers=workers)


def names(ops: Ops) -> str:
    return " + ".join(op.name.replace("+", " + ") for op in ops)
