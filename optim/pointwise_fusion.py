"""Fuse runs of per-pixel ops and views. Safe because each step still rounds to its own dtype."""

from __future__ import annotations

from dataflow.ops.base import Op, OpInput
from dataflow.ops.fused import Ops, fused, runs
from dataflow.ops.image import PixelOp
from dataflow.optim.base import MapPass, names


def _is_pointwise(op: Op) -> bool:
    return isinstance(op, PixelOp) or any(map(_is_pointwise, op._parts))


def _belongs(op: Op) -> bool:
    return "lazy" in op.modes and not op.interpolations


class PointwiseFusionPass(MapPass):
    """Makes such a run one pass over the image, with no full-size array between its ops."""

    order = 80

    def rewritten(self, ops: Ops, op_input: OpInput, notes: list[str]) -> Ops:
        result: list[Op] = []
        for run in runs(ops, op_input, _belongs):
            if len(run) > 1 and any(map(_is_pointwise, run)):
                notes.append(f"fused {names(run)}: one pass over the pixels does for all")
                result.append(fused(run))
            else:
                result += run
        return tuple(result)
