"""Who may write to an array, and other libraries' values as arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.int64]
Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Array]  # Like `np.empty`.


def read_only(array: Array) -> Array:
    """A view of `array` that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


def writable_copy(value: Any) -> Any:
    """`value` as a function may expect it: writable, and contiguous for C libraries."""
    if isinstance(value, np.ndarray) and not (value.flags.writeable and value.flags.c_contiguous):
        return value.copy()
    if type(value) is dict:
        return {name: writable_copy(item) for name, item in value.items()}
    return [writable_copy(item) for item in value] if type(value) is list else value


def to_numpy(value: Any) -> Any:
    """`value` with Pillow's images and torch's tensors as arrays, and buffers as bytes."""
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if hasattr(value, "getbands"):
        return np.array(value)
    if hasattr(value, "detach") and hasattr(value, "numpy"):
        return value.detach().cpu().numpy()
    if isinstance(value, dict):
        return {name: to_numpy(item) for name, item in value.items()}
    return type(value)(map(to_numpy, value)) if type(value) in (list, tuple) else value
