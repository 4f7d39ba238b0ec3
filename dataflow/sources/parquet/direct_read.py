"""Values that are read from a Parquet page where they lie, so that no copy of them is kept.

Snappy cannot shrink an image, and stores nearly all of it as long literal runs. So those of a
Snappy page lie in the file as well, in a few pieces, and only the bytes between are kept.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

Read = Callable[[int, int], Any]  # From a size and an offset to a buffer of bytes.

LENGTH_BYTES = 4  # Before each value.

_LONG = 512  # A shorter run is kept.
_BYTES_A_TAG = 512  # A stream with more tags than that is not worth walking.
_MARK = 16  # Bytes by which a rewritten file is noticed.
_COPY_TAG_BYTES = (0, 2, 3, 5)


class InPlace(NamedTuple):
    """From `start` to `stop` the file holds a length and the value, or else some of `pieces`."""

    start: int
    stop: int
    pieces: tuple[bytes | tuple[int, int], ...] = ()  # Bytes, and spans counted from `start`.
    mark: bytes = b""  # With pieces, what the file holds just before `stop`.

    def read(self, path: str) -> bytes | None:
        """None if the file no longer holds it. Raises `OSError`."""
        with open(path, "rb", buffering=0) as file:
            file.seek(self.start)
            if self.pieces:
                return self._joined(file.read(self.stop - self.start))
            size = self.stop - self.start - LENGTH_BYTES
            length, data = file.read(LENGTH_BYTES), file.read(size)
        return data if int.from_bytes(length, "little") == len(data) == size else None

    def _joined(self, stored: bytes) -> bytes | None:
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
        """`start` is where its length stands."""
        return InPlace(self._start + start, self._start + stop)


class SnappyPage(Page):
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
        first = last = 0  # In the stream, where no run starts at 0.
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
    """Where long literals start and stop once decompressed, and how much later they are stored."""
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
