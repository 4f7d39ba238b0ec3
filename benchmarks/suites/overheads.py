"""Import time, time to the first batch, the wait between epochs, and a worker's memory."""

import subprocess
import sys
import time

from benchmarks.contenders import ours
from benchmarks.harness.contender import Contender

IMPORT = "s to import"
FIRST_BATCH = "s to the first batch"
WAIT = "ms between epochs"
MEMORY = "MB private a worker"
BOUNDS = {IMPORT: 0.3, FIRST_BATCH: 0.5, WAIT: 10, MEMORY: 80}


def import_seconds():
    """In an interpreter that has imported nothing else. Names load lazily, so some are used."""
    statement = "from dataflow import ImageFolder, Loader, ops"
    code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def wait_between_epochs(loader):
    """What the first batch of an epoch keeps waiting a trainer that the loader keeps up with.

    A consumer that does no work waits one batch's time for every batch, the first included.
    """
    start = time.perf_counter()
    for done, _ in enumerate(loader, 1):
        if done <= len(loader) - 10:
            step = 1.5 * (time.perf_counter() - start) / done
        else:
            time.sleep(step)
        last_step_ended = time.perf_counter()
    next(iter(loader))
    return time.perf_counter() - last_step_ended


def measure(folder):
    from benchmarks.harness.memory import worker_megabytes
    from dataflow import ImageFolder, Loader, ops  # noqa: F401 - the import is timed apart.

    figures = {IMPORT: import_seconds()}
    start = time.perf_counter()
    with ours.dataset(folder).loader() as loader:
        next(iter(loader))
        figures[FIRST_BATCH] = time.perf_counter() - start
        figures[WAIT] = 1000 * wait_between_epochs(loader)
        figures[MEMORY] = worker_megabytes()
    return figures


def run(bench):
    contender = Contender("dataflow", measure, {"folder": bench.data.linked()})
    table = bench.repeat("Overheads, training recipe", [contender])
    for name, bound in BOUNDS.items():
        bench.figure(name, table.median(contender.name, name), at_most=bound)
