"""Fuse runs of geometric ops, so that the image is sampled once.

A run with at most one interpolation keeps its bytes. With more it does not, and is marked.
"""

from __future__ import annotations

from itertools import pairwise

from dataflow.core.geometry import Resample, Size, Warp
from dataflow.ops.base import Op, OpInput, input_after_all, with_inputs
from dataflow.ops.control import NoOp
from dataflow.ops.engine.check_warp import MovePair
from dataflow.ops.engine.frame import Frame
from dataflow.ops.engine.merge_warps import History, can_merge
from dataflow.ops.fused import Fused, MergedWarps, Ops, split_runs
from dataflow.ops.image import GeometricOp
from dataflow.optim.base import FusionPass, names


def _merges(op: Op) -> bool:
    return op._fusion.merges and not isinstance(op, Fused)


class AffineFusionPass(FusionPass):
    """Fuse geometric ops with each other and with `Decode`, so that the image is sampled once.

    It drops flips that undo each other, and merges adjacent interpolating warps. Merging is the one
    rewrite that changes pixels, so `explain()` marks it `[inexact]`.

    Example:
        >>> ds = df.ImageFolder("images").map([ops.Decode(), ops.Resize(64), ops.CenterCrop(32)])
        >>> tree, modified = df.optim.AffineFusionPass().run(ds.node)
        >>> [op.name for op in tree.ops]
        ['Decode+Resize+CenterCrop']
    """

    def rewritten(self, ops: Ops, op_input: OpInput, notes: list[str]) -> Ops:
        # A flip and its inverse do not restore boxes or the native origin exactly.
        if op_input.columns == op_input.images and not any(op._reads_origin for op in ops):
            ops = _remove_inverse_flips(ops, op_input, notes) or (NoOp(),)
        merged: Ops = ()
        for run in split_runs(ops, op_input, _merges):
            merged += _merge_run(run, input_after_all(merged, op_input), notes)
        return super().rewritten(merged, op_input, notes)

    def _belongs(self, op: Op) -> bool:
        return op._fusion.geometric or op._decoder is not None

    def _reason(self, run: Ops) -> str:
        done = "decoded and sampled" if run[0]._decoder else "sampled"
        return f"fused {names(run)}: only the pixels that are kept are {done}"


def _merge_run(run: Ops, op_input: OpInput, notes: list[str]) -> Ops:
    if sum(op._fusion.interpolations for op in run) < 2 or not _merges(run[0]):
        return run
    if _sample_differently(run) or _stay_apart(run, op_input):
        return run
    notes.append(
        f"merged {names(run)} (inexact): their matrices are multiplied and the image is sampled "
        "once, where a sample's draws allow; CacheImage() between them prevents it"
    )
    return (MergedWarps(run),)


def _sample_differently(run: Ops) -> bool:
    """Whether each interpolating op differs from the next in an argument that they must share."""
    samplings = [op._fusion.sampling for op in run if op._fusion.interpolations]
    return len(samplings) > 1 and all(
        any(one[name] != other[name] for name in one.keys() & other.keys())
        for one, other in pairwise(samplings)
    )


def _stay_apart(run: Ops, op_input: OpInput) -> bool:
    """Whether it is known in advance that no sample's warps can be merged."""
    spec = op_input.spec[op_input.columns[0]]
    if len(op_input.columns) > 1 or spec.fixed_shape is None or spec.layout not in (None, "HWC"):
        return False
    if op_input.spec.batched or len(spec.fixed_shape) > 3:
        return False
    size, history = Size(*spec.fixed_shape[:2]), History()
    for op in run:
        if not isinstance(op, GeometricOp) or op._draw_count or op._reads_origin:
            return False
        move = op._fixed_move(size)
        if isinstance(move, MovePair) or (isinstance(move, Resample) and move.size == size):
            return False  # A resize to the same size may be skipped, so that its neighbours meet.
        history.append((move, size))
        if isinstance(move, Resample | Warp):
            if isinstance(history[0][0], Resample | Warp) and history[1:] and can_merge(history):
                return False
            history = history[-1:]
        size = move.output(size)
    return True


def _remove_inverse_flips(ops: Ops, op_input: OpInput, notes: list[str]) -> Ops:
    for start, (_, given) in enumerate(with_inputs(ops, op_input)):
        if any(given.spec[name].leaf.kind != "array" for name in given.columns):
            continue  # The first flip may be what decodes the image.
        frame = Frame(1, 1)
        for end, op in enumerate(ops[start:], start + 1):
            if (orientation := op._fusion.orientation) is None:
                break
            frame.orient(orientation)
            if not (frame.flip_y or frame.flip_x or frame.transposed):
                notes.append(f"removed {names(ops[start:end])}: together they move nothing")
                return _remove_inverse_flips(ops[:start] + ops[end:], op_input, notes)
    return ops
