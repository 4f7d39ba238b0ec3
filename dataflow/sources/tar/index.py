"""Where a shard's samples lie. A tar has no index, so it is read once and the result is kept."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import os
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from dataflow.errors import DataflowWarning, OpError, PlanError
from dataflow.sources.tar import members as tar_members
from dataflow.storage import locations
from dataflow.storage.files import Stat, Storage, concurrently, unopenable

VERSION = 1
LABELS = ("cls", "cls2", "class")

_REMOTE_BUFFER = 4 << 20
_SLOW_TO_READ = 2 << 30
_QUICK_TO_WALK = 64 << 20  # A plain local shard of fewer bytes is not worth a file in the cache.


@dataclass(frozen=True)
class ShardIndex:
    size: int  # Of the file.
    codec: str | None
    keys: list[str]  # Of the samples.
    kinds: list[str]  # Each sequence of extensions that a sample has, joined by slashes.
    kind_of_sample: list[int]
    members: list[int]  # For each file, where its data starts once decompressed, and its size.
    digest: str  # Of the names, sizes and labels.


def indexes(storage: Storage, files: list[str]) -> Iterator[ShardIndex]:
    stats = list(concurrently(lambda file: _status(storage, file), files))
    unread = 0
    for file, stat in zip(files, stats, strict=True):
        kept = cache_file(file, stat)
        unread += (stat.size or 0) if _is_slow(file) and not (kept and kept.exists()) else 0
    if unread > _SLOW_TO_READ:
        message = (
            f"Reading {unread / 2**30:,.0f} GiB of shards to count their samples. The result is "
            "kept under $XDG_CACHE_HOME or ~/.cache, so that later runs start at once."
        )
        warnings.warn(message, DataflowWarning, stacklevel=2)

    def index(n: int) -> ShardIndex:
        file, stat = files[n], stats[n]
        if (known := _remembered(file, stat)) is not None:
            return known
        with _turn(cache_file(file, stat) if _is_slow(file) else None):
            return _remembered(file, stat) or _made(storage, file, stat)

    # Local headers are walked at the pace of Python, which more threads would only slow.
    return concurrently(index, range(len(files)), 8 if any(map(_is_slow, files)) else 1)


def _is_slow(location: str) -> bool:
    """Whether walking a shard means reading all of it."""
    return locations.is_url(location) or not location.endswith(".tar")


@contextlib.contextmanager
def _turn(kept: Path | None) -> Iterator[None]:
    """Ranks that start together wait for the first to make an index, and do not each read."""
    with contextlib.ExitStack() as held:
        if kept is not None and os.name == "posix":
            from dataflow.host.locks import locked

            with contextlib.suppress(OSError):
                kept.parent.mkdir(parents=True, exist_ok=True)
                (lock := kept.with_suffix(".lock")).touch()
                held.enter_context(locked(str(lock)))
                held.callback(_remove, lock)
        yield


def _remove(file: Path) -> None:
    with contextlib.suppress(OSError):
        file.unlink()


def _status(storage: Storage, location: str) -> Stat:
    try:
        return storage.stat(location)
    except OSError as error:
        raise unopenable("the shard", location, error) from None


def _remembered(location: str, stat: Stat) -> ShardIndex | None:
    """The index that an earlier run made of this very file."""
    if (file := cache_file(location, stat)) is not None:
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
            stored = json.loads(file.read_bytes())
            if stored.pop("version") == VERSION:
                return ShardIndex(**stored)
    return None


def _made(storage: Storage, location: str, stat: Stat) -> ShardIndex:
    try:
        with storage.open(location, stat.size) as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            buffered = buffer(file, location)
            codec = tar_members.codec(buffered.peek(tar_members.RECORD))
            with unpacked(cast(BinaryIO, buffered), codec) as stream:
                index = _walk(stream, size, codec)
    except OSError as error:
        raise unopenable("the shard", location, error) from None
    except OpError as error:
        reason = f"the shard {locations.shown(location)} cannot be read: {error.reason}"
        raise PlanError(reason, error.remedy) from None
    if codec or size > _QUICK_TO_WALK or locations.is_url(location):
        _remember(cache_file(location, stat), index)
    return index


def buffer(file: BinaryIO, location: str) -> io.BufferedReader:
    size = _REMOTE_BUFFER if locations.is_url(location) else 4096
    return io.BufferedReader(cast(io.RawIOBase, file), size)


@contextlib.contextmanager
def unpacked(file: BinaryIO, codec: str | None) -> Iterator[BinaryIO]:
    """The tar within a file. What its decompressor raises becomes an `OpError`."""
    try:
        yield tar_members.decompressed(file, codec)
    except tar_members.decompression_errors() as error:
        if getattr(error, "errno", None) is not None:
            raise
        raise tar_members.damaged(f"it is damaged or cut short ({error})") from None


def _walk(file: BinaryIO, size: int, codec: str | None) -> ShardIndex:
    keys: list[bytes] = []
    extensions: list[list[str]] = []
    members: list[int] = []
    digest = hashlib.sha256()
    for member in tar_members.members(file):
        if not keys or member.key != keys[-1] or member.extension in extensions[-1]:
            keys.append(member.key)
            extensions.append([])
        extensions[-1].append(member.extension)
        members += member.start, member.size
        digest.update(b"%b.%b\0%d\0" % (member.key, member.extension.encode(), member.size))
        if member.extension in LABELS:
            digest.update(file.read(min(member.size, 64)))
    while not isinstance(file, io.BufferedReader):
        if not file.read(1 << 20):  # A decompressor checks its sum only at the very end.
            break
    kinds: dict[str, int] = {}
    numbers = [kinds.setdefault("/".join(own), len(kinds)) for own in extensions]
    names = list(map(os.fsdecode, keys))
    return ShardIndex(size, codec, names, list(kinds), numbers, members, digest.hexdigest())


def cache_file(location: str, stat: Stat) -> Path | None:
    """None where nothing would tell us that the shard has changed."""
    if not stat.stamp:
        return None
    identity = json.dumps([locations.without_user(location), stat.size, stat.stamp])
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "dataflow", "shards", hashlib.sha256(identity.encode()).hexdigest() + ".json")


def _remember(file: Path | None, index: ShardIndex) -> None:
    if file is None:
        return
    with contextlib.suppress(OSError):  # Without it, the next run reads the shard again.
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            Path(folder, "new").write_text(json.dumps({"version": VERSION, **vars(index)}))
            Path(folder, "new").replace(file)
