"""Indexing a million files beside torchvision's ImageFolder, and a worker's memory on them."""

import itertools
import time

from benchmarks.contenders import ours
from benchmarks.harness.contender import Contender
from benchmarks.suites.overheads import MEMORY

SECONDS = "s"
BYTES = "bytes a file"


def index(library, folder, small_folder):
    from benchmarks.harness.memory import resident_bytes

    if library == "dataflow":
        from dataflow import ImageFolder
    else:
        from torchvision.datasets import ImageFolder
    len(ImageFolder(small_folder))  # Whatever is imported on first use is not the index.
    before, start = resident_bytes(), time.perf_counter()
    dataset = ImageFolder(folder)
    count = len(dataset)
    seconds = time.perf_counter() - start
    return {SECONDS: seconds, BYTES: (resident_bytes() - before) / count}


def memory(folder):
    from benchmarks.harness.memory import worker_megabytes

    with ours.dataset(folder).loader() as loader:
        for _ in itertools.islice(loader, 100):
            pass
        return {MEMORY: worker_megabytes()}


def run(bench):
    folder = bench.data.million()
    options = {"folder": folder, "small_folder": bench.data.linked()}
    contenders = [
        Contender("torchvision", index, {"library": "torchvision", **options}, "torch"),
        Contender("dataflow", index, {"library": "dataflow", **options}),
    ]
    table = bench.repeat("Indexing a million files", contenders, rounds=3)
    speed = table.median("torchvision", SECONDS) / table.median("dataflow", SECONDS)
    bench.figure("speed / torchvision", speed, at_least=1)
    bench.figure(BYTES, table.median("dataflow", BYTES), at_most=100)

    contender = Contender("dataflow", memory, {"folder": folder})
    table = bench.repeat("Training recipe on a million files", [contender], rounds=1)
    bench.figure(MEMORY, table.median("dataflow", MEMORY), at_most=80)
