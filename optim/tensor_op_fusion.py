"""Fuse `Decode` with `RandomResizedCrop`. Safe because the draw needs only the file's header."""

from __future__ import annotations

from dataflow.ops.base import Op, OpInput
from dataflow.ops.decode import Decode
from dataflow.ops.fused import Ops, RandomCropDecodeResize, flatten
from dataflow.ops.geometry.resize import RandomResizedCrop
from dataflow.optim.base import MapPass


def _is_pair(ops: Ops) -> bool:
    return list(map(type, ops)) == [Decode, RandomResizedCrop]


class TensorOpFusionPass(MapPass):
    """Fuse `Decode` with a `RandomResizedCrop` after it, so that only the crop is decoded.

    The two may be in one map, in adjacent maps, or in a `Compose`.

    Example:
        >>> ds = df.ImageFolder("images").map([ops.Decode(), ops.RandomResizedCrop(8)])
        >>> tree, modified = df.optim.TensorOpFusionPass().run(ds.node)
        >>> [op.name for op in tree.ops]
        ['RandomCropDecodeResize']
    """

    def reaches_back(self, before: Ops, ops: Ops) -> bool:
        return _is_pair(flatten(before)[-1:] + flatten(ops)[:1])

    def rewritten(self, ops: Ops, op_input: OpInput, notes: list[str]) -> Ops:
        result: list[Op] = []
        for op in flatten(ops):
            if _is_pair(pair := (*result[-1:], op)):
                notes.append(
                    "fused Decode + RandomResizedCrop into RandomCropDecodeResize: "
                    "only the crop is decoded"
                )
                result[-1] = RandomCropDecodeResize(pair)
            else:
                result.append(op)
        return tuple(result)
