"""Whether a pipeline's batches can be split, into how many parts, and how many are under way."""

from __future__ import annotations

from dataclasses import dataclass

from dataflow import ops
from dataflow.core.spec import Spec
from dataflow.ops.arrays.layout import LayoutOp
from dataflow.ops.base import Op, walk_ops
from dataflow.plan.node import Node, trunk, walk
from dataflow.plan.steps.batch import Batch
from dataflow.plan.steps.map import Map

# A part has at least so many samples or else so many bytes, since each costs the driver time.
_LEAST_SAMPLES, _LEAST_BYTES = 16, 10 << 20
_FEWEST_AHEAD, _USUALLY_AHEAD = 3, 5  # Batches.
_LARGE_BATCH = 8 << 20  # Bytes. A smaller one is split only if it is slow.
_QUICK_PART, _SLOW_PART = 0.005, 0.1  # The least seconds of a usual part, and of a further one.


def tasks_ahead(workers: int) -> int:
    """A task running and one waiting for each worker, and one more in case one ends out of turn."""
    return 2 * workers + 1


@dataclass(frozen=True, eq=False, repr=False)
class Splitting:
    workers: int
    usual_parts: int = 1  # Enough to bound the batches in flight.
    most_parts: int = 1
    has_later_steps: bool = False  # One worker runs them on the batch, once its parts are joined.
    size: int = 1  # Of a full batch.

    def parts(self, batch_bytes: float, seconds: float) -> int:
        """How many parts suit a full batch that takes so much."""
        usual = self.usual_parts
        if batch_bytes < _LARGE_BATCH:
            usual = min(usual, int(seconds / _QUICK_PART))
        return max(1, usual, min(self.most_parts, int(seconds / _SLOW_PART)))

    def batches_ahead(self, parts: int) -> int:
        """As many as give every worker its tasks."""
        fewest = max(_FEWEST_AHEAD, 1 + self.workers // 4 * self.has_later_steps)
        return max(fewest, -(-tasks_ahead(self.workers) // parts))


def splitting_of(tree: Node, workers: int, batch_bytes: int) -> Splitting:
    """`batch_bytes` is the size of one of the tree's batches, as far as the specs tell."""
    if (batch := splittable_batch(tree)) is None:
        return Splitting(workers)
    least = _least_samples(batch.size, batch_bytes)
    most = max(1, min(workers, batch.size // least))
    usual = max(batch.size // (2 * least), -(-tasks_ahead(workers) // _USUALLY_AHEAD))
    return Splitting(workers, min(most, usual), most, batch is not tree, batch.size)


def usual_part_bytes(tree: Node, batch_bytes: int) -> int:
    """How much of a batch one of many workers has in hand."""
    if (batch := splittable_batch(tree)) is None:
        return batch_bytes
    return min(batch_bytes, batch_bytes * 2 * _least_samples(batch.size, batch_bytes) // batch.size)


def _least_samples(size: int, batch_bytes: int) -> int:
    return max(1, min(_LEAST_SAMPLES, _LEAST_BYTES * size // max(1, batch_bytes)))


def splittable_batch(tree: Node) -> Batch | None:
    """The tree's batch, if its parts can be written side by side and little work follows it."""
    batch = next(node for node in trunk(tree) if not (node.rowwise and _is_light(node)))
    if not isinstance(batch, Batch) or batch.collate or batch.pad is not None or batch.lists:
        return None
    if batch.reads or any(node.drops or isinstance(node, Batch) for node in walk(batch.child)):
        return None
    columns = batch.child.spec.with_image().values()
    if any(map(_is_listed, columns)):
        return None
    is_known = all(spec.leaf.fixed_shape for spec in columns if spec.is_image)
    return batch if batch is tree or is_known else None


def _is_listed(spec: Spec) -> bool:
    """Whether a column is a list of large things, which have no place in the batch's memory."""
    return spec.kind in ("encoded", "bytes", "list") or spec.role == "instances"


def _is_light(node: Node) -> bool:
    if isinstance(node, Map):
        return all(_is_light_op(op) for op in walk_ops(node.ops) if not op._parts)
    return bool(node.children) and node.passes_values


def _is_light_op(op: Op) -> bool:
    light = (ops.MixUp, ops.CutMix, ops.OneHot, ops.Normalize, ops.ConvertEltype, ops.NoOp)
    return isinstance(op, (*light, LayoutOp))
