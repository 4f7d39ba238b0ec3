"""Fuse all lazy neighbours. Safe because a lazy image records only what it can do exactly."""

from __future__ import annotations

from dataflow.ops.base import Op
from dataflow.ops.fused import Ops, is_lazy
from dataflow.optim.base import FusionPass, names


class OutputFusionPass(FusionPass):
    """Fuse all lazy neighbours: one kernel resizes, flips, normalises and writes into the batch.

    Example:
        >>> ds = df.ImageFolder("images").map([ops.Resize(8), ops.Normalize(0.5, 0.25)])
        >>> tree, modified = df.optim.OutputFusionPass().run(ds.node)
        >>> [op.name for op in tree.ops]
        ['Resize+Normalize']
    """

    def _belongs(self, op: Op) -> bool:
        return is_lazy(op)

    def _reason(self, run: Ops) -> str:
        return (
            f"folded {names(run[1:])} into {names(run[:1])}: "
            "flips, tables and layouts cost nothing as a kernel writes"
        )
