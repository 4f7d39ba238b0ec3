"""Cuts a trailing normalise and layout change off a tree, so that images can travel as uint8.

The GPU, or the process that receives Ray's batches, then finishes them through a lookup table.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dataflow import ops, plan
from dataflow.core import layouts
from dataflow.core.arrays import Allocate, Array
from dataflow.core.spec import RowSpec, Spec
from dataflow.kernels.resample.copy import copy
from dataflow.ops.base import Op
from dataflow.ops.image import PixelOp


@dataclass(frozen=True)
class Lookup:
    """What turns one uint8 column into the one that the whole tree would have given."""

    table: Array  # (channels, 256), made by the host's own ops, so no device rounds differently.
    source: str  # The layouts before and after.
    target: str

    def apply(self, images: Array, allocate: Allocate) -> Array:
        shape = images.transpose(layouts.permutation(self.source, self.target)).shape
        result = allocate(shape, self.table.dtype)
        batched = "N" in self.source
        pair = [
            array.transpose(layouts.permutation(layout, "NHWC" if batched else "HWC"))
            for array, layout in ((images, self.source), (result, self.target))
        ]
        for source, target in zip(*pair, strict=True) if batched else [pair]:
            copy(source, target, self.table)
        return result


class Split(NamedTuple):
    head: plan.Node
    ops: tuple[Op, ...] = ()
    lookups: tuple[tuple[str, Lookup], ...] = ()


class _Cut(NamedTuple):
    head: plan.Node
    op: Op
    images: tuple[str, ...]  # What the op worked on, by the names that they have at the root.


def split(tree: plan.Node) -> Split:
    """Cut where the images were last uint8. A tree that has no such tail is left whole."""
    cuts: list[_Cut] = []
    while cut := _cut_last_op(cuts[-1].head if cuts else tree):
        cuts.append(cut)
        before, after = cut.head.spec, tree.spec
        others = [name for name in after if name not in cut.images]
        if cut.images != cuts[0].images or any(before.get(n) != after[n] for n in others):
            break
        if not all(name in before and before[name].dtype == np.uint8 for name in cut.images):
            continue
        tail = tuple(cut.op for cut in reversed(cuts))
        found = [(name, _lookup(name, before, after, tail)) for name in cut.images]
        lookups = tuple((name, lookup) for name, lookup in found if lookup is not None)
        return Split(cut.head, tail, lookups) if len(lookups) == len(found) else Split(tree)
    return Split(tree)


def _cut_last_op(node: plan.Node) -> _Cut | None:
    if isinstance(node, plan.Map) and node.ops:
        *kept, op = node.ops
        is_table = isinstance(op, PixelOp) and op.per_channel and not op._draw_count
        if not (is_table or isinstance(op, ops.ToLayout)):
            return None
        return _Cut(
            replace(node, ops=tuple(kept)) if kept else node.child, op, node.op_input.images
        )
    if not node.passes_values or (cut := _cut_last_op(node.children[0])) is None:
        return None
    images = tuple(node.name_after(name) or name for name in cut.images)
    return _Cut(node.with_children((cut.head,)), cut.op, images)


def _lookup(name: str, before: RowSpec, after: RowSpec, tail: tuple[Op, ...]) -> Lookup | None:
    source, target = _layout(before[name], before.batched), _layout(after[name], after.batched)
    values = [op for op in tail if not isinstance(op, ops.ToLayout)]
    if source is None or target is None or not values or sorted(source) != sorted(target):
        return None
    if before[name].layout is None and any(getattr(op, "source", None) for op in tail):
        return None  # The array is not in the layout that we would assume.
    channels = (before[name].shape or ())[source.index("C")]
    if channels is None:
        return None
    ramp: Array = np.repeat(np.arange(256, dtype=np.uint8), channels).reshape(1, 256, channels)
    for op in values:
        ramp = op(ramp, seed=0)
    return Lookup(np.ascontiguousarray(ramp[0].T), source, target)


def _layout(spec: Spec, batched: bool) -> str | None:
    if spec.kind != "array" or spec.shape is None:
        return None
    layout = spec.layout or layouts.assumed_layout(len(spec.shape), batched)
    return layout if "C" in layout and layout not in layouts.PACKED else None
