"""Reads single images straight from a local Parquet file, so that a shuffle need not hold them.

Snappy cannot shrink an image, and stores nearly all of it as long literals. So an image of a Snappy
page lies in the file too, in a few pieces, and only the bytes between those are kept in memory.

Measured as in `page_headers`, that cuts the peak memory for Snappy files from 900 MB to 180 MB, or
with row groups of 110 MB from 1,500 MB to 560 MB. The file is read twice, in the same CPU time.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

Read = Callable[[int, int], Any]  # From a size and an offset to a buffer of bytes.

LENGTH_BYTES = 4  # Parquet stores each value's length before it.

_LONG = 512  # A literal of fewer bytes is kept in memory, not read from the file.
_BYTES_A_TAG = 512  # Parsing stops after one Snappy tag for each so many bytes of a page.
_MARK = 16  # How many bytes are compared, to notice that a file has been rewritten.
_COPY_TAG_BYTES = (0, 2, 3, 5)


class InPlace(NamedTuple):
    """Where a value lies: from `start` to `stop` the file has its length and it, or `pieces`."""

    start: int
    stop: int
    pieces: tuple[bytes | tuple[int, int], ...] = ()  # Bytes, and ranges counted from `start`.
    mark: bytes = b""  # With pieces, what the file holds just before `stop`.

    def read(self, path: str) -> bytes | None:
        """The value, or None if the file has changed. Raises `OSError`."""
        with open(path, "rb", buffering=0) as file:
            file.seek(self.start)
            if self.pieces:
                return self._join(file.read(self.stop - self.start))
            size = self.stop - self.start - LENGTH_BYTES
            length, data = file.read(LENGTH_BYTES), file.read(size)
        return data if int.from_bytes(length, "little") == len(data) == size else None

    def _join(self, stored: bytes) -> bytes | None:
        if len(stored) != self.stop - self.start or not stored.endswith(self.mark):
            return None
        view = memoryview(stored)
        return b"".join([p if isinstance(p, bytes) else view[p[0] : p[1]] for p in self.pieces])


class Page:
    """The `size` bytes of an uncompressed page that starts at `start`."""

    def __init__(self, read: Read, start: int, size: int) -> None:
        self._read, self._start, self.size = read, start, size

    def read(self, start: int, stop: int) -> bytes:
        return bytes(self._read(min(stop, self.size) - start, self._start + start))

    def value(self, start: int, stop: int) -> InPlace:
        """The value between two offsets in the page. `start` is that of its length."""
        return InPlace(self._start + start, self._start + stop)


class SnappyPage(Page):
    """A page of `stored` bytes that is `size` bytes once decompressed."""

    def __init__(self, read: Read, start: int, stored: int, size: int) -> None:
        import pyarrow as pa

        super().__init__(read, start, size)
        self._packed = packed = memoryview(read(stored, start)).cast("B")
        if size > 32 * stored:  # More than Snappy can achieve.
            raise ValueError("a wrong size")
        self._data = memoryview(pa.decompress(packed, size, "snappy")).cast("B")
        self._runs = _long_runs(packed, size)
        self._stops = [stop for _, stop, _ in self._runs]

    def read(self, start: int, stop: int) -> bytes:
        return bytes(self._data[start:stop])

    def value(self, start: int, stop: int) -> InPlace:
        pieces: list[bytes | tuple[int, int]] = []
        first = last = 0  # Offsets in the compressed page. No literal starts at 0.
        done = start + LENGTH_BYTES
        runs = self._runs[bisect_right(self._stops, done) : bisect_right(self._stops, stop) + 1]
        for run_start, run_stop, shift in runs:
            if (low := max(done, run_start)) >= stop:
                break
            if low > done:
                pieces.append(self.read(done, low))
            done = min(stop, run_stop)
            first, last = first or low + shift, done + shift
            pieces.append((low + shift - first, last - first))
        pieces.append(self.read(done, stop))
        mark = bytes(self._packed[max(first, last - _MARK) : last])
        return InPlace(self._start + first, self._start + last, tuple(pieces), mark)


def _long_runs(packed: memoryview, size: int) -> list[tuple[int, int, int]]:
    """Each long literal's decompressed start and stop, and the shift to where it is stored."""
    at = done = 0
    while packed[at] & 128:
        at += 1
    at += 1
    if sum((byte & 127) << 7 * n for n, byte in enumerate(packed[:at])) != size:
        raise ValueError("a wrong size")
    runs = []
    for _ in range(1 + size // _BYTES_A_TAG):
        if done >= size:
            break
        kind, length = packed[at] & 3, packed[at] >> 2
        if kind:
            at += _COPY_TAG_BYTES[kind]
            done += (length & 7) + 4 if kind == 1 else length + 1
            continue
        at += 1
        if (more := length - 59) > 0:
            length = int.from_bytes(packed[at : at + more], "little")
            at += more
        if length >= _LONG:
            runs.append((done, done + length + 1, at - done))
        at, done = at + length + 1, done + length + 1
    return runs
