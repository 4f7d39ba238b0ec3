"""Copies batches to a device. CUDA copies run on a side stream, from the workers' shared memory."""

from __future__ import annotations

import contextlib
import mmap
import os
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from dataflow.errors import ArgumentError, warn
from dataflow.torch.tensors import Values, as_tensor, as_tensors, map_nested

Finish = Callable[[Values], Values]
Arrival = Callable[[], Values]  # Gives a batch that was sent, when the user asks for it.

_PORTABLE = 1  # cudaHostRegisterPortable: pinned for every device's context.


def parse_device(device: Any) -> torch.device:
    """Does not start CUDA, since a launcher may still fork or choose the current device."""
    try:
        found = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ArgumentError(f"{device!r} is no device: {error}", "pass 'cuda' or 'cpu'") from None
    if found.type == "cuda" and (found.index or 0) >= (count := torch.cuda.device_count()):
        raise ArgumentError(
            f"device is {str(found)!r}, but torch sees {count} CUDA devices",
            "leave device out, or check CUDA_VISIBLE_DEVICES and that torch was built with CUDA",
        )
    return found


def make_transfer(device: torch.device, finish: Finish) -> Transfer:
    return (CudaTransfer if device.type == "cuda" else Transfer)(device, finish)


class Transfer:
    """Copies synchronously: the batch is there when `send` returns. The CPU needs no copy."""

    def __init__(self, device: torch.device, finish: Finish) -> None:
        self._device = device
        self._finish = finish

    def send(self, batch: Values) -> Arrival:
        moved = self._finish(as_tensors(batch, self._move))
        return lambda: moved

    def close(self) -> None:
        pass

    def _move(self, array: Any) -> Any:
        tensor = as_tensor(array)
        return self._copy(tensor, array) if isinstance(tensor, torch.Tensor) else tensor

    def _copy(self, tensor: torch.Tensor, array: Any) -> torch.Tensor:
        return tensor.to(self._device)


class CudaTransfer(Transfer):
    """Queues the copy and the finishing on a stream of its own, beside the training step."""

    def __init__(self, device: torch.device, finish: Finish) -> None:
        self._stream: Any = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        super().__init__(self._stream.device, finish)  # A bare "cuda" now has an index.
        self._host = _HostMemory(self._stream)
        weakref.finalize(self, self._host.release).atexit = False

    def send(self, batch: Values) -> Arrival:
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            try:
                moved = super().send(batch)()
            finally:
                done = self._stream.record_event()
                self._host.hold(batch, done)

        def arrive() -> Values:
            stream = torch.cuda.current_stream(self._device)
            stream.wait_event(done)
            # Keeps the allocator from reusing the tensors' memory while the step still reads it.
            map_nested(moved, torch.Tensor, lambda t: t.is_cuda and t.record_stream(stream))
            return moved

        return arrive

    def close(self) -> None:
        self._host.release()

    def _copy(self, tensor: torch.Tensor, array: Any) -> torch.Tensor:
        # A copy from pageable memory would make this thread wait for the stream.
        pinned = tensor if self._host.pin(array) else tensor.pin_memory()
        return pinned.to(self._device, non_blocking=True)


class _HostMemory:
    """Pins the arena, which is the shared memory that workers write batches into, and keeps a
    batch's slot in it from being reused while a copy may still be reading it."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._owner = os.getpid()
        self._reading: deque[tuple[Values, Any]] = deque()
        # Kept mapped while it is registered: CUDA would not notice that the address was reused.
        self._arena: mmap.mmap | None = None
        self._refused = False

    def hold(self, batch: Values, done: Any) -> None:
        """Keep `batch`'s slot from the workers until the event `done`.

        At most two are held, since the core loader copies batches for a user who holds more.
        """
        self._reading.append((batch, done))
        while len(self._reading) > 2 or (self._reading and self._reading[0][1].query()):
            self._reading[0][1].synchronize()
            self._reading.popleft()

    def pin(self, array: Any) -> bool:
        """Pin the arena that `array` lies in. False if there is none, or if CUDA refuses."""
        arena = _mapping_under(array)
        if arena is None or self._refused:
            return False
        if arena is not self._arena:  # Batches have outgrown the arena, or workers started anew.
            self.release()
            status = int(_runtime().cudaHostRegister(_address(arena), len(arena), _PORTABLE))
            if status:
                self._refuse(status, len(arena))
                return False
            self._arena = arena
        return True

    def release(self) -> None:
        if os.getpid() != self._owner:  # A forked child cannot call CUDA.
            return
        with torch.cuda.device(self._stream.device):
            self._stream.synchronize()
            self._reading.clear()
            if self._arena is not None:
                _runtime().cudaHostUnregister(_address(self._arena))
                self._arena = None

    def _refuse(self, status: int, size: int) -> None:
        self._refused = True
        # CUDA keeps the error pending. This throwaway kernel fails in place of the user's next.
        with contextlib.suppress(RuntimeError):
            torch.ones(1, device=self._stream.device)
        warn(
            f"CUDA could not pin {size / 2**20:,.0f} MiB of batch memory (error {status}), "
            "so each batch is copied once more on its way to the device."
        )


def _runtime() -> Any:
    return torch.cuda.cudart()  # type: ignore[no-untyped-call]


def _address(arena: mmap.mmap) -> int:
    return np.frombuffer(arena, np.uint8).ctypes.data


def _mapping_under(array: Any) -> mmap.mmap | None:
    """The shared memory that a writable array views. None for others, and for a user's memmap."""
    owner = array if array.flags.writeable else None
    while isinstance(owner, np.ndarray | memoryview) and not isinstance(owner, np.memmap):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner if isinstance(owner, mmap.mmap) else None
