"""Tie `Decode(reduce=True)` to the resize that decides its scale.

This changes pixels, as the user asked. So it runs first, and with optimisation off too.
"""

from __future__ import annotations

from itertools import takewhile

from dataflow.ops.arrays.layout import LayoutOp
from dataflow.ops.base import Op, OpInput
from dataflow.ops.decode import Decode
from dataflow.ops.fused import DecodeResize, Ops, RandomCropDecodeResize, flatten
from dataflow.ops.geometry.resize import RandomResizedCrop
from dataflow.optim.base import MapPass, names


def _reduces(op: Op) -> bool:
    return isinstance(op, Decode) and op.reduce


def _only_moves(op: Op) -> bool:
    return op._fusion.geometric and not op._fusion.interpolations


def _changes_layout(op: Op) -> bool:
    return isinstance(op, LayoutOp)


def _crop_before_layouts(ops: Ops) -> Ops:
    """The ops after a decode. Changes of layout before a `RandomResizedCrop` go after it.

    Optimising would cancel them, and only then would the crop set the decode's scale.
    """
    first, count = ops[0] if ops else None, len(list(takewhile(_changes_layout, ops)))
    keeps_image = isinstance(first, LayoutOp) and first._conversion.source in (None, "HWC")
    if keeps_image and count < len(ops) and type(ops[count]) is RandomResizedCrop:
        return ops[count], *ops[:count], *ops[count + 1 :]
    return ops


class ReducedDecodePass(MapPass):
    """Tie `Decode(reduce=True)` to the first resize after it, which sets the decode's scale.

    Only crops, flips and quarter turns may stand between the two, or else changes of layout
    before a `RandomResizedCrop`.

    Example:
        >>> ds = df.ImageFolder("images").map([ops.Decode(reduce=True), ops.Resize(8)])
        >>> tree, modified = df.optim.ReducedDecodePass().run(ds.node)
        >>> [op.name for op in tree.ops]
        ['Decode+Resize']
    """

    _always_runs = True

    def reaches_back(self, before: Ops, ops: Ops) -> bool:
        others = [op for op in flatten(before) if not (_only_moves(op) or _changes_layout(op))]
        return bool(others) and _reduces(others[-1])

    def rewritten(self, ops: Ops, op_input: OpInput, notes: list[str]) -> Ops:
        ops = flatten(ops)
        for start, op in enumerate(ops):
            after = _crop_before_layouts(ops[start + 1 :]) if _reduces(op) else ()
            moves = len(list(takewhile(_only_moves, after)))
            if moves < len(after) and after[moves]._fusion.geometric:
                run, rest = (op, *after[: moves + 1]), after[moves + 1 :]
                notes.append(f"fused {names(run)}: the resize sets the scale of the decode")
                pair = type(run[1]) is RandomResizedCrop
                group = RandomCropDecodeResize(run) if pair else DecodeResize(run)
                return (*ops[:start], group, *self.rewritten(rest, op_input, notes))
        return ops
