"""Ray on this one machine beside worker processes, and what a batch costs the driver."""

import itertools
import math
import time

from benchmarks.contenders import BATCH, ours
from benchmarks.harness.contender import Contender

COST = "driver's CPU ms a batch"
BYTES = "MB a batch"


def driver_cost(folder, batches=60):
    from dataflow.runtime import split_tail

    dataset = ours.dataset(folder)
    sent = split_tail.split(dataset.node).head.spec
    size = sum(BATCH * math.prod(spec.shape[1:]) * spec.dtype.itemsize for spec in sent.values())
    images = ours.forever(dataset.loader(executor="ray", seek_index=False))
    for _ in itertools.islice(images, batches // 2):
        pass
    began = time.process_time()
    for _ in itertools.islice(images, batches):
        pass
    spent = time.process_time() - began
    images.close()
    return {COST: 1000 * spent / batches, BYTES: size / 1e6}


def run(bench):
    folder = bench.data.linked()
    contenders = [
        Contender(name, ours.stream, {"folder": folder, "loader": {"executor": name}})
        for name in ("process", "ray")
    ]
    table = bench.race("Training recipe, first epoch, by executor", contenders)
    bench.figure("ray / process", table.median("ray") / table.median("process"), at_least=0.75)
    bench.repeat(
        "The driver under Ray", [Contender("ray", driver_cost, {"folder": folder})], rounds=1
    )
