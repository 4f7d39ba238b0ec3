"""Threads beside processes, the first large batch on 16 workers, and the driver's limits."""

import itertools
import threading
import time
from pathlib import Path

from benchmarks.contenders import ours
from benchmarks.harness.contender import Contender

WAIT = "seconds to the first batch"
DRIVER = "µs an image in Python's threads", "µs in the threads that copy"
LARGE = 256


def first_batch(workers):
    """The workers only sleep, so that sixteen need no more cores than one."""
    import dataflow as df

    def sleep(x):
        time.sleep(0.1)
        return x

    batches = df.FromArrays(x=[*range(16 * LARGE)]).map(sleep, "x").batch(LARGE)
    began = time.perf_counter()
    with batches.loader(num_workers=workers) as loader:
        next(iter(loader))
        return {WAIT: time.perf_counter() - began}


def cpu_seconds():
    """Those of the driver's threads that run Python, and those of its threads that only copy."""
    lasting = threading.enumerate()  # Which does not know of the others.
    python = sum(time.clock_gettime(time.pthread_getcpuclockid(t.ident)) for t in lasting)
    return python, time.process_time() - python


def driver_time(folder, source):
    """What the driver spends on an image, which no number of workers takes from it."""
    import dataflow as df

    rows = df.ImageFolder(folder).repeat(4)
    if source == "FromIterable":
        files = [path.read_bytes() for path in sorted(Path(folder).glob("*/*"))[:200]]
        rows = df.FromIterable(lambda: ({"image": file} for file in itertools.cycle(files)))
    rows = rows.map(ours.transforms("train"))
    if source == "a filter on pixels":
        rows = rows.filter(lambda image: image[0, 0, 0] > -2, "image")
    with rows.batch(LARGE).loader() as loader:
        counts = (len(batch["image"]) for batch in loader)
        sum(itertools.islice(counts, 12))
        before, images = cpu_seconds(), sum(itertools.islice(counts, 24))
        spent = (max(0, now - then) for now, then in zip(cpu_seconds(), before, strict=True))
        return {name: round(1e6 * s / images, 1) for name, s in zip(DRIVER, spent, strict=True)}


def run(bench):
    folder = bench.data.linked()
    contenders = [
        Contender(name, ours.stream, {"folder": folder, "loader": {"executor": name}})
        for name in ("process", "thread")
    ]
    table = bench.race("Executors, training recipe", contenders)
    bench.figure(
        "thread / process", table.median("thread") / table.median("process"), at_least=0.95
    )

    contenders = [Contender(f"num_workers={n}", first_batch, {"workers": n}) for n in (1, 16)]
    table = bench.repeat(f"A batch of {LARGE} samples that take 0.1 s each", contenders, rounds=1)
    one, sixteen = (table.median(contender.name, WAIT) for contender in contenders)
    bench.figure("wait on one worker / on sixteen", one / sixteen, at_least=4)

    sources = "ImageFolder", "FromIterable", "a filter on pixels"
    contenders = [
        Contender(name, driver_time, {"folder": folder, "source": name}) for name in sources
    ]
    bench.repeat(f"The driver, with batches of {LARGE}", contenders, rounds=3)
