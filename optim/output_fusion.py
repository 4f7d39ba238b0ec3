"""Fuse all lazy neighbours. Safe because a lazy image records only what it can do exactly."""

from __future__ import annotations

from dataflow.ops.base import Op
from dataflow.ops.fused import Ops, is_lazy
from dataflow.optim.base import FusionPass, names


class OutputFusionPass(FusionPass):
    """Lets one kernel flip, normalise and change the layout as it writes into the batch."""

    def _belongs(self, op: Op) -> bool:
        return is_lazy(op)

    def _reason(self, run: Ops) -> str:
        return (
            f"folded {names(run[1:])} into {names(run[:1])}: "
            "flips, tables and layouts cost nothing as a kernel writes"
        )
