"""Memory figures, taken from inside a contender's process. Linux only."""

import contextlib
import ctypes
import gc
import os

import psutil


def worker_megabytes() -> float:
    """The most private memory that any child process has.

    This is resident memory that is neither a file's nor shared. USS would also count the batch
    slots that only one worker happens to have touched.
    """
    sizes = [child.memory_info() for child in psutil.Process().children(recursive=True)]
    return max(size.rss - size.shared for size in sizes) / 1e6


def forked_worker_megabytes() -> float:
    """The most memory that a forked child has to itself, apart from batches in shared memory.

    Its resident memory would count all the pages that it still shares with this process.
    """

    def private(child: psutil.Process) -> int:
        parts = child.memory_maps()
        return sum(p.private_dirty for p in parts if not p.path.startswith(("/memfd:", "/dev/shm")))

    return max(map(private, psutil.Process().children())) / 1e6


def total_megabytes() -> float:
    """The private memory of this process and its workers, and all that they share."""
    driver, private, shared = psutil.Process(), 0, {}
    for process in (driver, *driver.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            size = process.memory_info()
            private += size.rss - size.shared
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if "memfd:" in os.readlink(link := f"/proc/self/fd/{name}"):
                shared[os.stat(link).st_ino] = os.stat(link).st_blocks * 512
    return (private + sum(shared.values())) / 1e6


def resident_bytes() -> int:
    """This process's memory, shared memory included, once what is free has been handed back."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return psutil.Process().memory_info().rss
