"""A row as bytes: a length, a pickle that describes the row, and then its arrays, aligned.

A `plain` record holds only built-in values and arrays, so that reading one can run no code.
"""

from __future__ import annotations

import functools
import io
import pickle
import struct
from typing import Any

import cloudpickle
import numpy as np

ALIGNMENT = 64
# The values, the path, and the index in the source. A row that a filter left out has no values.
CachedRow = tuple[dict[str, Any] | None, str | None, int]
Parts = list[memoryview]

_LENGTH = struct.Struct("<Q")


def encode(row: CachedRow, plain: bool = False) -> Parts | None:
    """The pieces of a record, whose total is a multiple of `ALIGNMENT`. None if it has none."""
    values, path, index = row
    path, index = path and str(path), int(index)
    flat = {name: value for name, value in (values or {}).items() if _is_flat(value, "biufc")}
    others = None if values is None else {**values, **dict.fromkeys(flat)}  # Keeps their order.
    arrays: list[tuple[str, str, tuple[int, ...], int, bool]] = []
    parts: Parts = []
    offset = 0
    # The smallest come first, so that a label lies on the page that was just read.
    for name, value in sorted(flat.items(), key=lambda column: column[1].nbytes):
        arrays.append((name, value.dtype.str, value.shape, offset, type(value) is np.ndarray))
        parts += _padded(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        offset += value.nbytes + -value.nbytes % ALIGNMENT
    try:
        file = io.BytesIO()
        (_PlainPickler if plain else cloudpickle.Pickler)(file, 5).dump(
            (others, path, index, arrays)
        )
    except Exception:
        return None
    head = file.getvalue()
    return [*_padded(memoryview(_LENGTH.pack(len(head)) + head)), *parts]


def decode(memory: Any, start: int = 0, plain: bool = False) -> CachedRow:
    """The row whose record begins at `start`. Its arrays are views of `memory`."""
    start += _LENGTH.size
    end = start + _LENGTH.unpack_from(memory, start - _LENGTH.size)[0]
    head = memory[start:end]
    values, path, index, arrays = (
        _PlainUnpickler(io.BytesIO(head)).load() if plain else pickle.loads(head)
    )
    end += -end % ALIGNMENT
    for name, dtype, shape, offset, is_array in arrays:
        values[name] = _array(dtype, shape, is_array, memory, end + offset)
    return values, path, index


def size(parts: Parts) -> int:
    return sum(map(len, parts))


def _array(dtype: str, shape: tuple[int, ...], is_array: bool, memory: Any, offset: int = 0) -> Any:
    array = np.ndarray(shape, _dtype(dtype), memory, offset)
    return array if is_array else array[()]


@functools.lru_cache(maxsize=64)
def _dtype(text: str) -> np.dtype[Any]:
    if (dtype := np.dtype(text)).hasobject:
        raise pickle.UnpicklingError("an array of objects")
    return dtype


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Called for all but the built-in types that a pickle holds without naming a class."""
        if value is _array:
            return NotImplemented
        if _is_flat(value, "biufcmMSU"):
            array = np.asarray(value)
            return _array, (
                array.dtype.str,
                array.shape,
                type(value) is np.ndarray,
                array.tobytes(),
            )
        raise pickle.PicklingError(type(value).__name__)


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name != "_array":
            raise pickle.UnpicklingError(f"{module}.{name}")
        return _array


def _is_flat(value: Any, kinds: str) -> bool:
    if type(value) is not np.ndarray and not isinstance(value, np.generic):
        return False
    return value.dtype.kind in kinds and value.dtype.metadata is None


def _padded(data: memoryview) -> Parts:
    return [data, memoryview(bytes(-len(data) % ALIGNMENT))]
