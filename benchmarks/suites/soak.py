"""200 epochs while a random worker is killed every second, beside a quiet run."""

import contextlib
import itertools
import os
import random
import shutil
import threading
import warnings
import zlib
from statistics import median

from benchmarks.contenders import ours
from benchmarks.harness.contender import Contender

EPOCHS = FILES = 200
CHECKSUM, KILLS = "checksum", "workers killed"
MEMORY, DESCRIPTORS = "MB gained", "descriptors gained"


def _kill_every_second(stop, kills):
    import psutil

    while not stop.wait(1):
        with contextlib.suppress(psutil.Error, IndexError):
            random.choice(psutil.Process().children()).kill()
            kills.append(1)


def soak(folder, killing):
    """Growth is from the run's second quarter to its last.

    Memory is compared at its peak. Descriptors are at their median, since a worker that is
    starting takes a few more for a moment.
    """
    from benchmarks.harness.memory import total_megabytes

    warnings.simplefilter("ignore")
    stop, kills, checksum, usage = threading.Event(), [], 0, []
    with ours.dataset(folder).loader(num_workers=2) as loader:
        if killing:
            threading.Thread(target=_kill_every_second, args=(stop, kills), daemon=True).start()
        for _ in range(EPOCHS):
            for batch in loader:
                checksum = zlib.crc32(batch["label"], zlib.crc32(batch["image"], checksum))
            usage.append((total_megabytes(), len(os.listdir("/proc/self/fd"))))
        stop.set()
    early, late = usage[EPOCHS // 4 : EPOCHS // 2], usage[-EPOCHS // 4 :]
    memory, descriptors = (
        of(u[n] for u in late) - of(u[n] for u in early) for n, of in enumerate([max, median])
    )
    return {CHECKSUM: checksum, KILLS: len(kills), MEMORY: memory, DESCRIPTORS: descriptors}


def _copy(sources, folder):
    folder.mkdir()
    for number, source in zip(range(FILES), itertools.cycle(sources)):
        shutil.copyfile(source, folder / f"{number:03}.jpg")


def run(bench):
    folder = bench.data.made("soak", lambda root: _copy(bench.data.sources, root / "class"))
    runs = {"quiet": False, "killed": True}
    contenders = [Contender(n, soak, {"folder": folder, "killing": k}) for n, k in runs.items()]
    table = bench.repeat(f"{EPOCHS} epochs of {FILES} files", contenders, rounds=1)
    equal = table.median("killed", CHECKSUM) == table.median("quiet", CHECKSUM)
    bench.figure("bytes equal the quiet run's", float(equal), at_least=1)
    bench.figure(MEMORY, table.median("killed", MEMORY), at_most=10)
    bench.figure(DESCRIPTORS, table.median("killed", DESCRIPTORS), at_most=2)
