"""Put `Decode` before an op that meets bytes. Safe because the op would decode them itself."""

from __future__ import annotations

from dataflow.ops.base import Op, OpInput, with_inputs
from dataflow.ops.decode import Decode, encoded_columns
from dataflow.ops.fused import Ops
from dataflow.optim.base import MapPass


class InsertDecodePass(MapPass):
    """Put `Decode` before an op that meets a file, for `explain()` to show and passes to fuse.

    Example:
        >>> ds = df.ImageFolder("images").map(ops.FlipX())
        >>> tree, modified = df.optim.InsertDecodePass().run(ds.node)
        >>> [op.name for op in tree.ops]
        ['Decode', 'FlipX']
    """

    _always_runs = True

    def rewritten(self, ops: Ops, op_input: OpInput, notes: list[str]) -> Ops:
        result: list[Op] = []
        for op, given in with_inputs(ops, op_input):
            known = all(given.spec[name].leaf.kind != "unknown" for name in given.images)
            if op._wants_pixels and known and encoded_columns(given):
                notes.append(f"put Decode before {op.name}: it meets encoded bytes")
                result.append(Decode())
            result.append(op)
        return tuple(result)
