"""Finds this process's rank and the world size of a distributed run."""

from __future__ import annotations

import os

from torch import distributed

from dataflow.errors import ArgumentError


def detect() -> tuple[int, int]:
    """The rank and the world size: the process group's, or else the launcher's, or else 0 of 1.

    Slurm's variables are not read. A batch script has them too, and its one process would
    silently train on a part of the data.
    """
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    rank, world_size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if not rank or not world_size:
        return 0, 1
    if not (rank.isdecimal() and world_size.isdecimal() and int(rank) < int(world_size)):
        raise ArgumentError(
            f"the environment has RANK={rank!r} and WORLD_SIZE={world_size!r}, which name no rank",
            "correct them, or give the loader rank and world_size",
        )
    return int(rank), int(world_size)
