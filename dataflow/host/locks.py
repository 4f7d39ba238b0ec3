"""File locks between the processes of a host."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator


@contextlib.contextmanager
def locked(path: str) -> Iterator[None]:
    """A lock that the kernel drops if its owner dies. Each opening of the file is a contender."""
    descriptor = os.open(path, os.O_RDWR)
    try:
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # A fork may have a copy.
            yield
    finally:
        os.close(descriptor)
