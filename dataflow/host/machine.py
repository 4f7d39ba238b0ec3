"""The cores and memory that this process may use, and how many ranks share them."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_GPUS_A_HOST = 8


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
        # Above `memory.high` a group is not killed, but slowed to a crawl.
        files = "memory.max", "memory.high", "memory.limit_in_bytes"
        if limits := [int(w) for file in files for w in _words(folder / file) if w.isdigit()]:
            words = _words(folder / "memory.stat")
            use = dict(zip(words[::2], words[1::2], strict=False))
            # Cached files count towards a group's use, but give way when memory is asked for.
            held = sum(int(use.get(k, 0)) for k in ("anon", "shmem"))
            held_v1 = sum(int(use.get(k, 0)) for k in ("total_rss", "total_shmem"))
            free.append(max(0, min(limits) - max(held, held_v1)))
    return min(free)


def most_open_files() -> int | None:
    return _ulimit("RLIMIT_NOFILE")


def largest_mapping() -> int:
    """What one user of shared memory may map. `ulimit -v` counts it in full, written or not."""
    limit = _ulimit("RLIMIT_AS")
    return sys.maxsize if limit is None else limit // 8


def largest_file() -> int:
    """`ulimit -f`, which holds for shared memory too."""
    limit = _ulimit("RLIMIT_FSIZE")
    return sys.maxsize if limit is None else limit


def local_ranks() -> int | None:
    """How many ranks the launcher says run on this host."""
    return _count("LOCAL_WORLD_SIZE") or _local_tasks()  # The first is torchrun's and Accelerate's.


def likely_ranks(world_size: int) -> int:
    """`local_ranks`, or without word from a launcher, a guess that ranks fill their hosts."""
    return local_ranks() or min(world_size, _GPUS_A_HOST)


def ranks_on_these_cores(ranks: int) -> int:
    """How many of this host's `ranks` share this process's affinity.

    Slurm and MPI may bind each task to its own part of the job's cores. The ranks that torchrun
    starts within a task all inherit that part.
    """
    tasks = _local_tasks()
    if tasks is None:
        return ranks
    sharing = min(tasks, math.ceil(tasks * affinity() / _job_cores(tasks)))
    # Scripts also copy the number of tasks into torchrun's variable.
    nested = ranks != tasks or "TORCHELASTIC_RUN_ID" in os.environ
    return min(ranks, sharing * ranks if nested else sharing)


def _local_tasks() -> int | None:
    """How many processes MPI or Slurm has started on this host."""
    if count := _count("OMPI_COMM_WORLD_LOCAL_SIZE") or _count("MPI_LOCALNRANKS"):
        return count
    # "2(x3),1" is three nodes with two tasks, and then a node with one.
    runs = re.findall(r"([1-9]\d*)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    node = _count("SLURM_NODEID") or 0
    for tasks, nodes in runs:
        if (node := node - int(nodes or 1)) < 0:
            return int(tasks)
    return None


def _job_cores(tasks: int) -> int:
    """The cores that all the tasks on this host have between them."""
    if cores := _count("SLURM_CPUS_ON_NODE"):
        return cores
    if each := _count("SLURM_CPUS_PER_TASK"):
        return each * tasks
    for folder in _cgroups("cpuset"):
        words = _words(folder / "cpuset.cpus.effective") or _words(folder / "cpuset.cpus")
        if spans := re.findall(r"(\d+)(?:-(\d+))?", "".join(words)):
            return sum(int(last or first) - int(first) + 1 for first, last in spans)
    return os.cpu_count() or 1


def _count(variable: str) -> int | None:
    found = re.match(r"[1-9]\d*", os.environ.get(variable, ""))
    return int(found[0]) if found else None


def _ulimit(name: str) -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    limit = resource.getrlimit(getattr(resource, name))[0]
    return None if limit == resource.RLIM_INFINITY else limit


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
