"""FileReader: the base of sources whose rows each have a file or a few."""

from __future__ import annotations

import threading
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from dataflow.core.rows import Row
from dataflow.plan.reader import Request
from dataflow.plan.source import SourceReader
from dataflow.storage import locations
from dataflow.storage.files import Storage, unreadable

_ROWS_AHEAD = 64


class FileReader(SourceReader):
    """`row` gets its bytes from `fetch`. If `remote`, they were asked for some rows earlier."""

    reads_files = True

    def __init__(self, storage: Storage, remote: bool) -> None:
        self.storage = storage
        self.remote = remote
        self._fetches = _Fetches()

    @abstractmethod
    def files(self, index: int, columns: frozenset[str] | None) -> Sequence[str]:
        """The locations that `row` will fetch for these columns. With None, the image is first."""

    def path(self, index: int) -> str:
        return locations.public(self.files(index, None)[0])

    def file_versions(self, remote: bool) -> Iterator[Any]:
        yield self  # Labels and other columns, which it holds itself.
        files = (file for index in range(len(self)) for file in self.files(index, None))
        yield from self.storage.file_versions(files, remote and self.remote)

    def fetch(self, location: str) -> bytes:
        try:
            if self.remote and (started := self._fetches.current.rows.get(location)):
                return started.result()
            return self.storage.read(location)
        except OSError as error:
            raise unreadable(error) from error

    def read(self, request: Request) -> Iterator[Row]:
        if not self.remote:
            return super().read(request)
        indices = request.indices.tolist()
        if not request.ahead:
            return self._read_remote(request, indices)
        first = [self._start(index, request) for index in indices[:_ROWS_AHEAD]]
        self._fetches.put(_name(request), first)
        return request.samples()

    def _read_remote(self, request: Request, indices: list[int]) -> Iterator[Row]:
        started = deque(self._fetches.take(_name(request)))
        samples = super().read(request)
        try:
            for row in range(len(indices)):
                due = indices[row + len(started) : row + _ROWS_AHEAD]
                started.extend(self._start(index, request) for index in due)
                self._fetches.current.rows = started.popleft()
                yield next(samples)
        finally:
            _cancel(started)

    def _start(self, index: int, request: Request) -> _Row:
        urls = filter(locations.is_url, self.files(index, request.columns))
        return {url: self.storage.remote.read(url) for url in urls}


_Row = dict[str, Future[bytes]]


def _name(request: Request) -> bytes:
    return request.indices.tobytes()


def _cancel(rows: Sequence[_Row]) -> None:
    for row in rows:
        for fetch in row.values():
            fetch.cancel()


class _Current(threading.local):
    def __init__(self) -> None:
        self.rows: _Row = {}


class _Fetches:
    """What this process has asked for on behalf of tasks that have not begun."""

    _MOST_TASKS = 64  # Beyond what any pool queues, so only those of abandoned tasks are dropped.

    def __init__(self) -> None:
        self.current = _Current()
        self._tasks: dict[bytes, list[_Row]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Fetches, ()

    def put(self, name: bytes, rows: list[_Row]) -> None:
        with self._lock:
            _cancel(self._tasks.pop(name, []))
            self._tasks[name] = rows
            if len(self._tasks) > self._MOST_TASKS:
                _cancel(self._tasks.pop(next(iter(self._tasks))))

    def take(self, name: bytes) -> list[_Row]:
        with self._lock:
            return self._tasks.pop(name, [])
