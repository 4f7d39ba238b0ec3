"""Requests to URLs through fsspec: many at once, retried a few times, and failing without secrets.

They run on fsspec's own event loop, so a waiting request holds no thread.
"""

from __future__ import annotations

import asyncio
import os
import random
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar, cast

from dataflow.errors import PlanError, printable
from dataflow.storage import locations, remote_listing
from dataflow.storage.remote_listing import Entry, call

T = TypeVar("T")

ATTEMPTS = 6
FIRST_PAUSE = 0.1  # Seconds. Each pause is about twice the last.
_SILENCE = 30  # Seconds without a byte, after which an attempt has failed.
_CONNECTIONS = 64
_S3 = ("s3://", "s3a://")
_TRANSIENT_STATUSES = (408, 425, 429)
_FINAL = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
_STAMPS = ("ETag", "etag", "Last-Modified", "LastModified", "last_modified", "updated", "mtime")


class Remote:
    """The file systems of one process, for one set of options. Failures are `OSError`s."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._systems: dict[str, Any] = {}
        self._connections = asyncio.Semaphore(_CONNECTIONS)

    def read(self, url: str, byte_range: tuple[int, int] | None = None) -> Future[bytes]:
        """The file or a (start, stop) range of it. A server without ranges gives the whole file."""
        system, path = self._resolve(url)

        async def attempt() -> bytes:
            if byte_range is None:
                return bytes(await call(system, "cat_file", path))
            start, end = byte_range
            data = bytes(await call(system, "cat_file", path, start=start, end=end))
            if len(data) < end - start:
                raise OSError(f"{len(data):,} bytes came of {end - start:,}")
            return data

        return _submit(self._retry(url, attempt))

    def stat(self, url: str) -> Future[tuple[int | None, str]]:
        """The size, and a text that changes with the content, if the server tells them."""
        system, path = self._resolve(url)

        async def attempt() -> tuple[int | None, str]:
            info = await call(system, "info", path)
            if info.get("type") == "directory":
                raise IsADirectoryError
            return info.get("size"), next((str(info[k]) for k in _STAMPS if info.get(k)), "")

        return _submit(self._retry(url, attempt))

    def entries(self, url: str) -> Future[list[Entry]]:
        """Everything in a folder. Each page of a long listing has its own attempts."""
        system, path = self._resolve(url)
        if locations.is_http(url):
            page = partial(remote_listing.index_page, system, locations.join(url, ""))
        elif url.startswith(_S3):
            page = partial(remote_listing.bucket_page, system, path)
        else:
            page = partial(remote_listing.whole_listing, system, path)

        async def every_page() -> list[Entry]:
            found: list[Entry] = []
            seen: set[str | None] = set()
            following = None
            while following not in seen:
                seen.add(following)
                entries, following = await self._retry(url, partial(page, following))
                found += entries
            return list(dict.fromkeys(found))

        return _submit(every_page())

    async def _retry(self, url: str, attempt: Callable[[], Awaitable[T]]) -> T:
        for tries in range(1, ATTEMPTS + 1):
            try:
                async with self._connections:
                    return await attempt()
            except Exception as error:
                kind, reason, transient = _classify_error(error)
            if not transient or tries == ATTEMPTS:
                break
            await asyncio.sleep(FIRST_PAUSE * 2**tries * _JITTER.uniform(0.25, 0.75))
        # Raised out here, since the library's exception holds the URL and the headers.
        raise kind(0, self._scrub(url, reason) + f" ({tries} attempts)" * (tries > 1))

    def _resolve(self, url: str) -> tuple[Any, str]:
        """The file system for a URL, and the path within it."""
        import fsspec

        if locations.is_http(url):
            url = re.sub("^[^:]*", lambda scheme: scheme[0].lower(), url)
        host = "/".join(url.split("/", 3)[:3])
        try:
            if "::" in url and not locations.is_http(url):
                return cast(tuple[Any, str], fsspec.core.url_to_fs(url, **self._options))
            if host not in self._systems:
                options = _with_defaults(url, self._options)
                self._systems[host] = fsspec.core.url_to_fs(url, **options)[0]
                if url.startswith(_S3):
                    self._systems[host].retries = 1
            return self._systems[host], fsspec.core.strip_protocol(url)
        except Exception as error:
            reason = self._scrub(url, str(error))
            remedy = "check the URL and storage_options"
            if isinstance(error, ImportError):
                package = "aiohttp requests" if locations.is_http(url) else _PACKAGES.get(host[:2])
                remedy = f"pip install {package}" if package else "install that package"
        raise PlanError(f"{locations.shown(url)} cannot be opened: {reason}", remedy)

    def _scrub(self, url: str, text: str) -> str:
        """`text` without the credentials that are in the URL or the options."""
        hidden = set(re.split(r"[/:@?&=]", url)) - set(re.split(r"[/:]", locations.public(url)))
        text = locations.scrubbed(text)
        for secret in sorted({*hidden, *_texts(self._options)}, key=len, reverse=True):
            if len(secret) >= 4:
                text = text.replace(secret, "***")
        return printable(text[:500])


_JITTER = random.SystemRandom()  # Leaves the global generator's state to the user.
_PACKAGES = {"s3": "s3fs", "gs": "gcsfs", "gc": "gcsfs", "az": "adlfs", "hf": "huggingface_hub"}


def _submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    from fsspec.asyn import get_loop

    return asyncio.run_coroutine_threadsafe(work, get_loop())


def _with_defaults(url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The user's options, then fsspec's configuration, then defaults for many small requests."""
    import fsspec

    protocol = url.partition(":")[0]
    merged = {**fsspec.config.conf.get(protocol, {}), **options}
    if locations.is_http(url):
        import aiohttp

        timeout = aiohttp.ClientTimeout(total=None, sock_connect=_SILENCE, sock_read=_SILENCE)
        client = {"timeout": timeout, "trust_env": "_proxy" in " ".join(os.environ).lower()}
        merged["client_kwargs"] = {**client, **merged.get("client_kwargs", {})}
    elif url.startswith(_S3):
        # Left alone, the libraries' retries multiply ours, and s3fs asks for each size first.
        config = {"max_pool_connections": _CONNECTIONS, "retries": {"total_max_attempts": 1}}
        merged["config_kwargs"] = {**config, **merged.get("config_kwargs", {})}
        merged.setdefault("max_concurrency", 1)
    return merged


def _classify_error(error: BaseException) -> tuple[type[OSError], str, bool]:
    """The kind of a failure, its cause in words, and whether another attempt may succeed."""
    cause = error.__cause__
    if isinstance(error, FileNotFoundError) and type(cause).__module__.startswith("aiohttp"):
        error = cause or error  # fsspec calls any failure to get a size "not found".
    status = getattr(error, "status", None)
    if isinstance(error, FileNotFoundError) or status == 404:
        return FileNotFoundError, "it does not exist", False
    if isinstance(error, IsADirectoryError):
        return IsADirectoryError, "it is a folder", False
    if isinstance(status, int) and status >= 400 and type(error).__name__ == "ClientResponseError":
        return OSError, f"HTTP status {status}", status >= 500 or status in _TRANSIENT_STATUSES
    final = isinstance(error, (*_FINAL, TypeError, ValueError)) or "Credential" in repr(type(error))
    return OSError, f"{type(error).__name__}: {error}".removesuffix(": "), not final


def _texts(options: object) -> Iterator[str]:
    if isinstance(options, str):
        yield options
    elif isinstance(options, Mapping | list | tuple):
        for value in options.values() if isinstance(options, Mapping) else options:
            yield from _texts(value)
