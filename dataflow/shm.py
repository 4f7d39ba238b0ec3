"""Memory that the processes of one host share, and that goes when the last of them does."""

from __future__ import annotations

import contextlib
import mmap
import os
import sys
import weakref
from typing import Any, NamedTuple

from dataflow import machine
from dataflow.errors import DataflowError


class Handle(NamedTuple):
    """How another process finds a segment while its maker keeps it."""

    name: str
    size: int
    inode: int  # A descriptor's number is reused, so its path alone does not name a segment.


class Segment:
    """A zero-filled block. Pickling it gives the same memory in the other process.

    On Linux it is a memfd, which needs no room in /dev/shm and has no name to leave behind.
    """

    def __init__(self, handle: Handle, memory: mmap.mmap) -> None:
        self.handle = handle
        self.memory = memory

    @classmethod
    def create(cls, size: int, purpose: str, remedy: str, reserve: bool = True) -> Segment:
        """With `reserve`, a shortage is an error now, and not a bus error at the first write."""
        size = max(size, 1)
        shortage = f"{purpose} need {size / 2**20:,.0f} MiB of shared memory"
        if reserve and size > (free := machine.free_memory()):
            raise DataflowError(f"{shortage}, but {free / 2**20:,.0f} MiB are free", remedy)
        with contextlib.ExitStack() as cleanup:
            try:
                name, descriptor = _new_file(size, cleanup)
                if reserve and hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(descriptor, 0, size)
                handle = Handle(name, size, os.fstat(descriptor).st_ino)
                segment = cls(handle, mmap.mmap(descriptor, size))
            except OSError as error:
                raise DataflowError(f"{shortage}: {error.strerror}", remedy) from None
            weakref.finalize(segment, _release, os.getpid(), cleanup.pop_all())
        return segment

    @classmethod
    def attach(cls, handle: Handle, private: bool = False) -> Segment:
        """With `private`, this process's writes go to copies of the pages and are not shared."""
        descriptor = _open(handle.name)
        try:
            if os.fstat(descriptor).st_ino != handle.inode:
                raise FileNotFoundError(f"the shared memory {handle.name} is gone")
            access = mmap.ACCESS_COPY if private else mmap.ACCESS_WRITE
            return cls(handle, mmap.mmap(descriptor, handle.size, access=access))
        finally:
            os.close(descriptor)

    def __reduce__(self) -> tuple[Any, ...]:
        return Segment.attach, (self.handle,)


def has_memfd() -> bool:
    """Whether workers can open our descriptors. A process with raised privileges hides them."""
    try:
        return hasattr(os, "memfd_create") and os.stat("/proc/self/fd").st_uid == os.geteuid()
    except OSError:
        return False


def _new_file(size: int, cleanup: contextlib.ExitStack) -> tuple[str, int]:
    if sys.platform == "linux" and has_memfd():
        descriptor = os.memfd_create("dataflow")
        cleanup.callback(os.close, descriptor)
        os.ftruncate(descriptor, size)
        return f"/proc/{os.getpid()}/fd/{descriptor}", descriptor
    from multiprocessing.shared_memory import SharedMemory

    block = SharedMemory(create=True, size=size)
    cleanup.callback(block.unlink)
    block.close()
    descriptor = _open(block.name)
    cleanup.callback(os.close, descriptor)
    return block.name, descriptor


def _open(name: str) -> int:
    if name.startswith("/proc/"):
        return os.open(name, os.O_RDWR)
    # SharedMemory would register the block for removal when this process exits.
    import _posixshmem

    descriptor: int = _posixshmem.shm_open(f"/{name}", os.O_RDWR, mode=0o600)
    return descriptor


def _release(maker: int, cleanup: contextlib.ExitStack) -> None:
    if os.getpid() == maker:  # A forked child's exit must leave the parent's segment alone.
        cleanup.close()
