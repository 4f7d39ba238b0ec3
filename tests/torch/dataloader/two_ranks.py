"""Runs `script` on two ranks. torchrun starts one, which forks the other after the slow imports."""

import gc
import multiprocessing
import os
import sys
from pathlib import Path


def run(rank):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    script.main(*map(Path, sys.argv[1:]))


if __name__ == "__main__":
    gc.disable()  # Collecting would take a quarter of the time.
    from tests.torch.dataloader import script

    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=run, args=(rank,)) for rank in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    os._exit(any(rank.exitcode for rank in ranks))  # Unloading the libraries takes seconds.
