"""The cores and memory that this process may use, and how many ranks share them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_RANK_VARIABLES = (
    "LOCAL_WORLD_SIZE",  # torchrun, Accelerate
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
)


def affinity() -> int:
    """The cores that the scheduler may run this process on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cpu_quota() -> float | None:
    """The tightest CPU quota of this process's control groups, in cores."""
    quotas = []
    for folder in _cgroups("cpu"):
        words = _words(folder / "cpu.max") or (
            _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        )
        if len(words) == 2 and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def usable_cores() -> int:
    quota = cpu_quota()
    return affinity() if quota is None else max(1, min(affinity(), round(quota)))


def free_memory() -> int:
    """The bytes that can still be had, within the host's memory and any control group's limit."""
    import psutil

    free = [psutil.virtual_memory().available]
    for folder in _cgroups("memory"):
        limit = _words(folder / "memory.max") or _words(folder / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            words = _words(folder / "memory.stat")
            use = dict(zip(words[::2], words[1::2], strict=False))
            # Cached files count towards a group's use, but give way when memory is asked for.
            held = sum(int(use.get(k, 0)) for k in ("anon", "shmem"))
            held_v1 = sum(int(use.get(k, 0)) for k in ("total_rss", "total_shmem"))
            free.append(max(0, int(limit[0]) - max(held, held_v1)))
    return min(free)


def most_open_files() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def local_ranks() -> int | None:
    """How many ranks the launcher says run on this host."""
    for name in _RANK_VARIABLES:
        if count := re.match(r"[1-9]\d*", os.environ.get(name, "")):
            return int(count[0])
    return None


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's groups and of their ancestors, under cgroup v1 or v2."""
    for line in _words(CGROUP_MEMBERSHIP):
        _, controllers, path = [*line.split(":", 2), "", ""][:3]
        if not controllers or controller in controllers.split(","):
            root = CGROUP_ROOT / controller if controllers else CGROUP_ROOT
            group = Path(path.lstrip("/"))
            yield from (root / folder for folder in (group, *group.parents))


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []
