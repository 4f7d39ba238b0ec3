"""What building the seek index costs the first epoch, on distinct files."""

import time

from benchmarks.contenders import ours
from benchmarks.harness.contender import Contender
from benchmarks.harness.results import RATE


def first_epoch(folder, seek_index):
    """The rate of one whole first epoch, less its first tenth, in which the workers start."""
    with ours.dataset(folder).loader(seek_index=seek_index) as loader:
        arrivals = [(time.perf_counter(), len(batch["image"])) for batch in loader]
    (start, _), *rest = arrivals[len(arrivals) // 10 :]
    return {RATE: sum(images for _, images in rest) / (rest[-1][0] - start)}


def run(bench):
    folder = bench.data.distinct()
    off, on = (
        Contender(f"seek_index={value}", first_epoch, {"folder": folder, "seek_index": value})
        for value in (False, True)
    )
    table = bench.repeat("First epoch on distinct files, training recipe", [off, on])
    bench.figure("index on / off", table.median(on.name) / table.median(off.name), at_least=0.95)
