"""Fold the lazy ops that follow a kernel into its call. Safe because a picture absorbs only what
it can do exactly, and otherwise computes first."""

from __future__ import annotations

from dataflow.ops.base import OpInput
from dataflow.ops.fused import Ops, fused, is_lazy, runs
from dataflow.optim.base import MapPass, names


class OutputFusionPass(MapPass):
    """Lets one kernel flip, normalise and change the layout as it writes into the batch."""

    order = 90

    def rewritten(self, ops: Ops, op_input: OpInput, notes: list[str]) -> Ops:
        cut = runs(ops, op_input, is_lazy)
        for run in cut:
            if len(run) > 1:
                notes.append(
                    f"folded {names(run[1:])} into {names(run[:1])}: "
                    "flips, tables and layouts cost nothing as a kernel writes"
                )
        return tuple(map(fused, cut))
