"""Takes batches to a device. For CUDA the copy runs on a side stream, straight from the slot."""

from __future__ import annotations

import contextlib
import mmap
import os
import warnings
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from dataflow.errors import ArgumentError, DataflowWarning
from dataflow.torch.tensors import Values, as_tensor, as_tensors, each

Finish = Callable[[Values], Values]
Arrival = Callable[[], Values]  # Called when the user asks for the batch.

_PORTABLE = 1  # cudaHostRegisterPortable: pinned for every device's context.


def checked_device(device: Any) -> torch.device:
    """Does not start CUDA, since a launcher may still fork or choose the current device."""
    try:
        found = (
            torch.device(device) if not isinstance(device, int) else torch.device("cuda", device)
        )
    except (RuntimeError, TypeError) as error:
        raise ArgumentError(f"{device!r} is no device: {error}", "pass 'cuda' or 'cpu'") from None
    if found.type == "cuda" and (found.index or 0) >= (count := torch.cuda.device_count()):
        raise ArgumentError(
            f"device is {str(found)!r}, but torch sees {count} CUDA devices",
            "leave device out, or check CUDA_VISIBLE_DEVICES and that torch was built with CUDA",
        )
    return found


def transfer_to(device: torch.device, finish: Finish) -> Transfer:
    return (CudaTransfer if device.type == "cuda" else Transfer)(device, finish)


class Transfer:
    """A copy that is done when `send` returns. On the CPU there is none."""

    def __init__(self, device: torch.device, finish: Finish) -> None:
        self._device = device
        self._finish = finish

    def send(self, row: Values) -> Arrival:
        moved = self._finish(as_tensors(row, self._move))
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
        super().__init__(self._stream.device, finish)  # "cuda" has become the current device.
        self._host = _HostMemory(self._stream)
        weakref.finalize(self, self._host.release).atexit = False

    def send(self, row: Values) -> Arrival:
        with torch.cuda.device(self._device), torch.cuda.stream(self._stream):
            try:
                moved = super().send(row)()
            finally:
                done = self._stream.record_event()
                self._host.hold(row, done)

        def arrive() -> Values:
            stream = torch.cuda.current_stream(self._device)
            stream.wait_event(done)
            # Or the allocator would reuse their memory for a later copy while the step reads it.
            each(moved, torch.Tensor, lambda t: t.record_stream(stream) if t.is_cuda else None)
            return moved

        return arrive

    def close(self) -> None:
        self._host.release()

    def _copy(self, tensor: torch.Tensor, array: Any) -> torch.Tensor:
        # A copy from pageable memory would make this thread wait for the stream.
        pinned = tensor if self._host.pin(array) else tensor.pin_memory()
        return pinned.to(self._device, non_blocking=True)


class _HostMemory:
    """The arena that is pinned, and the slots that copies may still be reading."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._owner = os.getpid()
        self._reading: deque[tuple[Values, Any]] = deque()
        # Kept mapped while it is registered: CUDA would not notice that the address was reused.
        self._arena: mmap.mmap | None = None
        self._refused = False

    def hold(self, row: Values, done: Any) -> None:
        """Keep `row`'s slot from the workers until the event `done`.

        At most two are held, since the core loader copies batches for a user who holds more.
        """
        self._reading.append((row, done))
        while len(self._reading) > 2 or (self._reading and self._reading[0][1].query()):
            self._reading[0][1].synchronize()
            self._reading.popleft()

    def pin(self, array: Any) -> bool:
        """Whether `array` lies in an arena of slots, which is then pinned."""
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
        # The error stays pending and would fail the user's next kernel, so let this one take it.
        with contextlib.suppress(RuntimeError):
            torch.ones(1, device=self._stream.device)
        warnings.warn(
            f"CUDA could not pin {size / 2**20:,.0f} MiB of batch memory (error {status}), "
            "so each batch is copied once more on its way to the device.",
            DataflowWarning,
            stacklevel=2,
        )


def _runtime() -> Any:
    return torch.cuda.cudart()  # type: ignore[no-untyped-call]


def _address(arena: mmap.mmap) -> int:
    return np.frombuffer(arena, np.uint8).ctypes.data


def _mapping_under(array: Any) -> mmap.mmap | None:
    """The shared memory that a writable array views, if any. A user's mapped file is none."""
    owner = array if array.flags.writeable else None
    while isinstance(owner, np.ndarray | memoryview) and not isinstance(owner, np.memmap):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner if isinstance(owner, mmap.mmap) else None
