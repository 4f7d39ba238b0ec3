"""Memory that the processes of one host share, and that goes when the last of them does."""

from __future__ import annotations

import contextlib
import errno
import glob
import hashlib
import mmap
import os
import re
import socket
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from dataflow.errors import DataflowError
from dataflow.host import machine

_LONGEST_TURN = 5  # Seconds that one process waits for another to find or make a segment.


class Handle(NamedTuple):
    """How another process finds a segment while its maker keeps it."""

    name: str
    size: int
    inode: int  # A descriptor's number is reused, so its path alone does not name a segment.


class Segment:
    """A zero-filled block. Pickling it gives the same memory in the other process.

    On Linux it is a memfd, which needs no room in /dev/shm and has no name to leave behind.
    """

    def __init__(self, handle: Handle, memory: mmap.mmap, descriptor: int = -1) -> None:
        self.handle = handle
        self.memory = memory
        self.descriptor = descriptor  # Open while the segment lives, unless it was attached.

    @classmethod
    def create(
        cls, size: int, purpose: str, remedy: str, reserve: bool = True, label: str = "dataflow"
    ) -> Segment:
        """With `reserve`, a shortage is an error now, and not a bus error at the first write.

        `bytes_taken` finds it by its `label`.
        """
        size = max(size, 1)
        if reserve:
            require_memory(size, purpose, remedy)
        with contextlib.ExitStack() as cleanup:
            try:
                name, descriptor = _new_file(size, label, cleanup)
                handle = Handle(name, size, os.fstat(descriptor).st_ino)
                segment = cls(handle, mmap.mmap(descriptor, size), descriptor)
            except OSError as error:
                raise _refused(_need(size, purpose), error, remedy) from None
            weakref.finalize(segment, _release, os.getpid(), cleanup.pop_all())
        if reserve:
            segment.reserve(0, size, purpose, remedy)
        return segment

    def reserve(self, offset: int, size: int, purpose: str, remedy: str) -> None:
        """Take the pages of a part of a segment that this process made."""
        try:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(self.descriptor, offset, size)
        except OSError as error:
            raise _refused(_need(self.handle.size, purpose), error, remedy) from None

    def discard(self, offset: int, size: int) -> None:
        """Give back the pages of a part, in every process, where the system can do that."""
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                self.memory.madvise(mmap.MADV_REMOVE, offset, size)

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

    @classmethod
    def of_host(
        cls,
        name: str,
        size: Callable[[], int],
        purpose: str,
        known: Handle | None = None,
        mapped: int = 0,
    ) -> Segment:
        """The one segment of that name among this user's processes on this host. Needs memfd.

        The first to ask makes it, with pages that are taken as they are written, and it lasts
        until the last has let go or died. `known` may be where another process has it.
        With `mapped`, `memory` is only so many bytes from its start.

        Each holder binds an abstract socket, never listened on, whose address says where its
        descriptor is. The kernel lists those, drops them with their owners, and lets only the
        same user open the descriptors.
        """
        label = "dataflow-" + hashlib.sha256(f"{os.geteuid()} {name}".encode()).hexdigest()[:40]
        with contextlib.ExitStack() as cleanup, contextlib.ExitStack() as turn:
            try:
                descriptor = known and _open_labelled(known.name, label)
                if descriptor is None:
                    _wait_for_turn(label, turn)
                    found = (_open_labelled(path, label) for path in _holders(label))
                    descriptor = next((d for d in found if d is not None), None)
                new = descriptor is None
                descriptor = os.memfd_create(label) if descriptor is None else descriptor
                cleanup.callback(os.close, descriptor)
                if new:
                    os.fchmod(descriptor, 0o600)
                    os.ftruncate(descriptor, max(size(), 1))
                status, place = os.fstat(descriptor), f"{os.getpid()}/fd/{descriptor}"
                handle = Handle(f"/proc/{place}", status.st_size, status.st_ino)
                segment = cls(handle, mmap.mmap(descriptor, mapped), descriptor)
            except OSError as error:
                need = f"{purpose} need shared memory"
                raise _refused(need, error, "set a smaller budget") from None
            with contextlib.suppress(OSError):  # Then others make their own.
                _bind(f"{label}/{place}", cleanup)
            weakref.finalize(segment, cleanup.pop_all().close)
        return segment

    def __reduce__(self) -> tuple[Any, ...]:
        return Segment.attach, (self.handle,)


def require_memory(size: int, purpose: str, remedy: str, taken: int = 0) -> None:
    """Under a control group's limit, asking for too much would kill the process instead.

    `taken` is memory that is in use, and counts towards `size`.
    """
    if size > (free := machine.free_memory() + taken):
        raise DataflowError(shortage(size, purpose, free), remedy)


def shortage(size: int, purpose: str, free: int) -> str:
    return f"{_need(size, purpose)}, but {free / 2**20:,.0f} MiB are free"


def _need(size: int, purpose: str) -> str:
    return f"{purpose} need {size / 2**20:,.0f} MiB of shared memory"


def bytes_taken(label: str, process: str = "[0-9]*") -> int:
    """The pages of the segments with that label which this user's processes hold, or just one."""
    sizes = {}
    for path in glob.iglob(f"/proc/{process}/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(path) == _link(label):
                status = os.stat(path)
                sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def _link(label: str) -> str:
    return f"/memfd:{label} (deleted)"


def has_memfd() -> bool:
    """Whether workers can open our descriptors. A process with raised privileges hides them."""
    try:
        return hasattr(os, "memfd_create") and os.stat("/proc/self/fd").st_uid == os.geteuid()
    except OSError:
        return False


def _refused(need: str, error: OSError, remedy: str) -> DataflowError:
    if error.errno == errno.EMFILE:
        remedy = "raise `ulimit -n`, or use fewer workers"
    elif error.errno in (errno.ENOMEM, errno.EFBIG):
        remedy += f", or check `ulimit -{'v' if error.errno == errno.ENOMEM else 'f'}`"
    return DataflowError(f"{need}: {error.strerror}", remedy)


def _bind(address: str, cleanup: contextlib.ExitStack) -> None:
    with contextlib.ExitStack() as own:
        own.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0{address}")
        cleanup.push(own.pop_all())


def _wait_for_turn(label: str, turn: contextlib.ExitStack) -> None:
    """Keeps ranks that start together from each making a segment. Giving up costs only memory."""
    deadline = time.monotonic() + _LONGEST_TURN
    while time.monotonic() < deadline:
        try:
            _bind(label, turn)
            return
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                return
        time.sleep(0.005)


def _holders(label: str) -> Iterator[str]:
    with contextlib.suppress(OSError), open("/proc/net/unix", errors="replace") as sockets:
        for place in re.findall(rf"@{label}/(\d+/fd/\d+)$", sockets.read(), re.MULTILINE):
            yield f"/proc/{place}"


def _open_labelled(path: str, label: str) -> int | None:
    """Anyone can bind an address, and descriptors' numbers are reused, so neither is trusted."""
    link = _link(label)
    with contextlib.suppress(OSError):
        if os.readlink(path) == link:
            descriptor = os.open(path, os.O_RDWR | os.O_NONBLOCK)
            status = os.fstat(descriptor)
            ours = status.st_uid == os.geteuid() and status.st_size
            if ours and os.readlink(f"/proc/self/fd/{descriptor}") == link:
                return descriptor
            os.close(descriptor)
    return None


def _new_file(size: int, label: str, cleanup: contextlib.ExitStack) -> tuple[str, int]:
    if sys.platform == "linux" and has_memfd():
        descriptor = os.memfd_create(label)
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
    import _posixshmem  # type: ignore[import-not-found, unused-ignore]

    descriptor: int = _posixshmem.shm_open(f"/{name}", os.O_RDWR, mode=0o600)
    return descriptor


def _release(maker: int, cleanup: contextlib.ExitStack) -> None:
    if os.getpid() == maker:  # A forked child's exit must leave the parent's segment alone.
        cleanup.close()
