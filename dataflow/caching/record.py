"""A row as bytes: a length, a pickle that describes the row, and then its arrays, aligned."""

from __future__ import annotations

import pickle
import struct
from typing import Any

import cloudpickle
import numpy as np

ALIGNMENT = 64
# The values, the path, and the index in the source. A row that a filter left out has no values.
Row = tuple[dict[str, Any] | None, str | None, int]
Parts = list[memoryview]

_LENGTH = struct.Struct("<Q")


def encode(row: Row) -> Parts | None:
    """The pieces of a record, whose total is a multiple of `ALIGNMENT`. None if it has none."""
    values, path, index = row
    others = None if values is None else dict(values)
    arrays: list[tuple[str, str, tuple[int, ...], int, bool]] = []
    parts: Parts = []
    offset = 0
    for name, value in (values or {}).items():
        if others is not None and _is_numeric(value):
            others[name] = None  # Keeps the column's place.
            arrays.append((name, value.dtype.str, value.shape, offset, type(value) is np.ndarray))
            parts += _padded(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            offset += value.nbytes + -value.nbytes % ALIGNMENT
    try:
        head = cloudpickle.dumps((others, path, index, arrays), 5)
    except Exception:
        return None
    return [*_padded(memoryview(_LENGTH.pack(len(head)) + head)), *parts]


def decode(memory: Any, start: int = 0) -> Row:
    """The row whose record begins at `start`. Its arrays are views of `memory`."""
    start += _LENGTH.size
    end = start + _LENGTH.unpack_from(memory, start - _LENGTH.size)[0]
    values, path, index, arrays = pickle.loads(memory[start:end])
    end += -end % ALIGNMENT
    for name, dtype, shape, offset, is_array in arrays:
        array = np.ndarray(shape, dtype, memory, end + offset)
        values[name] = array if is_array else array[()]
    return values, path, index


def size(parts: Parts) -> int:
    return sum(map(len, parts))


def _is_numeric(value: Any) -> bool:
    if type(value) is not np.ndarray and not isinstance(value, np.generic):
        return False
    return value.dtype.kind in "biufc" and value.dtype.metadata is None


def _padded(data: memoryview) -> Parts:
    return [data, memoryview(bytes(-len(data) % ALIGNMENT))]
