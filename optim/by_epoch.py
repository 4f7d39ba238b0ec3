"""Give each epoch's ops their neighbours. Safe because every op keeps its draw id."""

from __future__ import annotations

from dataflow.ops.base import Op, OpInput
from dataflow.ops.by_epoch import ByEpoch, epochs_of_change, ops_in_epoch
from dataflow.ops.control import NoOp
from dataflow.ops.fused import Ops
from dataflow.optim.base import MapPass


class ByEpochPass(MapPass):
    """Move the ops around a `ByEpoch` into each of its lists, where the other passes fuse them.

    It runs with optimisation off too, so that `Decode(reduce=True)` finds the same resize.

    Example:
        >>> grow = ops.ByEpoch({0: [ops.Resize(8)], 5: [ops.Resize(16)]})
        >>> ds = df.ImageFolder("images").map([grow, ops.FlipX()])
        >>> df.optim.ByEpochPass().run(ds.node)[0].describe()
        'Map: ByEpoch(0: [Resize(size=8), FlipX()]; 5: [Resize(size=16), FlipX()])'
    """

    _always_runs = True

    def reaches_back(self, before: Ops, ops: Ops) -> bool:
        return bool(epochs_of_change((*before, *ops)))

    def rewritten(self, ops: Ops, op_input: OpInput, notes: list[str]) -> Ops:
        if not (epochs := epochs_of_change(ops)) or _is_one_schedule(ops):
            return ops
        from dataflow.ops.foreign.barriers import insert_barriers

        notes.append("moved ByEpoch's neighbours into each of its lists: they can then fuse")
        lists = {epoch: ops_in_epoch(ops, epoch) for epoch in epochs}
        # A translated warp may have a new neighbour, with which it must not be merged.
        return (ByEpoch({e: insert_barriers(filter(_matters, o)) for e, o in lists.items()}),)


def _is_one_schedule(ops: Ops) -> bool:
    return len(ops) == 1 and isinstance(ops[0], ByEpoch) and not epochs_of_change(ops[0]._parts)


def _matters(op: Op) -> bool:
    return type(op) is not NoOp
