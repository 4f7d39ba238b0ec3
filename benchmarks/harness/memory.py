"""Memory figures, taken from inside a contender's process. Linux only."""

import ctypes
import gc

import psutil


def worker_megabytes() -> float:
    """The most private memory that any child process has.

    This is resident memory that is neither a file's nor shared. USS would also count the batch
    slots that only one worker happens to have touched.
    """
    sizes = [child.memory_info() for child in psutil.Process().children(recursive=True)]
    return max(size.rss - size.shared for size in sizes) / 1e6


def resident_bytes() -> int:
    """This process's memory, shared memory included, once what is free has been handed back."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return psutil.Process().memory_info().rss
