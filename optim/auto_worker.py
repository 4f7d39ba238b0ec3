"""Give every node a worker count. Safe because batches do not depend on who computes them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dataflow.host import machine
from dataflow.optim.base import Pass
from dataflow.plan.node import Node, rewrite, walk

_WORKER_BYTES = 100 << 20  # An interpreter with NumPy, and a large photograph.
_MOST_WORKERS = 32  # One trainer cannot use more, and each costs memory and start-up time.
_CORES_TO_SPARE_ONE = 8
_FILES_A_WORKER = 16  # A worker opens four. The rest are for other loaders and the program.


@dataclass(frozen=True)
class AutoWorkerPass(Pass):
    """Give a worker count to each node whose `workers` is 0. It reads no file and no spec.

    One pool runs the whole tree, so the pool's size is the lowest count in the tree.

    Args:
        requested: The loader's `num_workers`. None takes the lowest count in the tree, or else
            chooses by the cores and the memory.
        task_bytes: The size of one task's output, or 0 if it is unknown.
        tasks: The number of tasks in an epoch, or None if it is unknown.
        world_size: The number of ranks, which share the cores.
        cluster_cpus: The free CPUs of the Ray cluster that runs the workers, or None on this
            machine.

    Example:
        >>> tree, modified = df.optim.AutoWorkerPass(3).run(df.ImageFolder("images").node)
        >>> tree.workers
        3
    """

    order = None  # It runs last, once the size of a task is known.
    requested: int | None = None
    task_bytes: int = 0
    tasks: int | None = None
    world_size: int = 1
    cluster_cpus: int | None = None

    def apply(self, tree: Node, notes: list[str]) -> Node:
        count, reason = self._choose(tree)
        result = rewrite(tree, lambda node: node if node.workers else replace(node, workers=count))
        if result is not tree:
            notes.append(f"{count} worker{'s' * (count > 1)} for nodes without a count: {reason}")
        return result

    def _choose(self, tree: Node) -> tuple[int, str]:
        if self.requested is not None:
            return max(1, self.requested), f"num_workers={self.requested}"
        if counted := [node for node in walk(tree) if node.workers]:
            lowest = min(counted, key=lambda node: node.workers)
            return lowest.workers, f"{lowest.name} has the lowest count that was set"
        if self.cluster_cpus is not None:
            count = min(self.cluster_cpus // self.world_size, self.tasks or self.cluster_cpus)
            return max(1, count), (
                f"the cluster has {self.cluster_cpus} free CPUs for {self.world_size} "
                f"rank{'s' * (self.world_size > 1)}, and an epoch {self.tasks or 'many'} tasks"
            )
        ranks = machine.likely_ranks(self.world_size)
        sharing = machine.ranks_on_these_cores(ranks)
        quota, memory = machine.cpu_quota(), machine.free_memory()
        share = machine.affinity() // sharing
        if quota is not None:  # It is the whole job's, however the ranks are bound.
            share = min(share, round(quota) // ranks)
        limits = {
            "the cores": share - (share > _CORES_TO_SPARE_ONE),
            "memory": memory // 2 // ranks // (_WORKER_BYTES + 2 * self.task_bytes),
            "the length of an epoch": self.tasks or _MOST_WORKERS,
            "the most that is chosen unasked": _MOST_WORKERS,
        }
        if files := machine.most_open_files():
            limits["ulimit -n"] = files // _FILES_A_WORKER
        limit = min(limits, key=limits.__getitem__)
        bound = f" for {sharing} of the ranks" * (sharing < ranks)
        return max(1, limits[limit]), (
            f"limited by {limit} (affinity {machine.affinity()}{bound}, "
            f"CPU quota {'none' if quota is None else f'{quota:g}'}, "
            f"{memory / 2**30:.1f} GiB free, {ranks} rank{'s' * (ranks > 1)} on this host)"
        )
