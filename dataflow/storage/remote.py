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
from typing import Any, TypeVar

from dataflow.errors import PlanError, printable
from dataflow.storage import locations, remote_listing
from dataflow.storage.remote_listing import Entry, Page

T = TypeVar("T")

ATTEMPTS = 6
FIRST_PAUSE = 0.1  # Seconds. Each pause is about twice the last.
_SILENCE = 30  # Seconds without a byte, after which an attempt has failed.
_CONNECTIONS = 64
_S3 = ("s3://", "s3a://")
_PASSING_STATUSES = (408, 425, 429)
_FINAL = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
_STAMPS = ("ETag", "etag", "Last-Modified", "LastModified", "last_modified", "updated", "mtime")


class Remote:
    """The file systems of one process, for one set of options. Failures are `OSError`s."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._systems: dict[str, Any] = {}
        self._turns = asyncio.Semaphore(_CONNECTIONS)

    def read(self, url: str, span: tuple[int, int] | None = None) -> Future[bytes]:
        """The file or a span of it. A server that knows no spans gives the whole file."""
        system, path = self._resolve(url)

        async def attempt() -> bytes:
            ends = {} if span is None else {"start": span[0], "end": span[1]}
            data = bytes(await _call(system, "cat_file", path, **ends))
            if span is not None and len(data) < span[1] - span[0]:
                raise OSError(f"{len(data):,} bytes came of {span[1] - span[0]:,}")
            return data

        return _submit(self._retried(url, attempt))

    def stat(self, url: str) -> Future[tuple[int | None, str]]:
        """The size, and a text that changes with the content, if the server tells them."""
        system, path = self._resolve(url)

        async def attempt() -> tuple[int | None, str]:
            info = await _call(system, "info", path)
            if info.get("type") == "directory":
                raise IsADirectoryError
            return info.get("size"), next((str(info[k]) for k in _STAMPS if info.get(k)), "")

        return _submit(self._retried(url, attempt))

    def entries(self, url: str) -> Future[list[Entry]]:
        """Everything in a folder. Each page of a long listing has its own attempts."""
        system, path = self._resolve(url)
        if locations.is_http(url):
            page = partial(remote_listing.index_page, system, locations.join(url, ""))
        elif url.startswith(_S3):
            page = partial(remote_listing.bucket_page, system, path)
        else:
            page = partial(_whole_listing, system, path)

        async def every_page() -> list[Entry]:
            found: list[Entry] = []
            seen: set[str | None] = set()
            following = None
            while following not in seen:
                seen.add(following)
                entries, following = await self._retried(url, partial(page, following))
                found += entries
            return list(dict.fromkeys(found))

        return _submit(every_page())

    async def _retried(self, url: str, attempt: Callable[[], Awaitable[T]]) -> T:
        for tries in range(1, ATTEMPTS + 1):
            try:
                async with self._turns:
                    return await attempt()
            except Exception as error:
                kind, reason, passing = _classify_error(error)
            if not passing or tries == ATTEMPTS:
                break
            await asyncio.sleep(FIRST_PAUSE * 2**tries * _JITTER.uniform(0.25, 0.75))
        # Raised out here, since the library's exception holds the URL and the headers.
        raise kind(0, self._scrubbed(url, reason) + f" ({tries} attempts)" * (tries > 1))

    def _resolve(self, url: str) -> tuple[Any, str]:
        """The file system for a URL, and the path within it."""
        import fsspec

        if locations.is_http(url):
            url = re.sub("^[^:]*", lambda scheme: scheme[0].lower(), url)
        host = "/".join(url.split("/", 3)[:3])
        try:
            if "::" in url and not locations.is_http(url):
                system, path = fsspec.core.url_to_fs(url, **self._options)
                return system, path
            if host not in self._systems:
                options = _with_defaults(url, self._options)
                self._systems[host] = fsspec.core.url_to_fs(url, **options)[0]
                if url.startswith(_S3):
                    self._systems[host].retries = 1
            return self._systems[host], self._systems[host]._strip_protocol(url)
        except Exception as error:
            reason = self._scrubbed(url, str(error))
            remedy = "check the URL and storage_options"
            if isinstance(error, ImportError):
                package = "aiohttp requests" if locations.is_http(url) else _PACKAGES.get(host[:2])
                remedy = f"pip install {package}" if package else "install that package"
        raise PlanError(f"{locations.shown(url)} cannot be opened: {reason}", remedy)

    def _scrubbed(self, url: str, text: str) -> str:
        hidden = set(re.split(r"[/:@?&=]", url)) - set(re.split(r"[/:]", locations.public(url)))
        text = locations.scrubbed(text)
        for secret in sorted({*hidden, *_texts(self._options)}, key=len, reverse=True):
            if len(secret) >= 4:
                text = text.replace(secret, "***")
        return printable(text[:500])


_JITTER = random.SystemRandom()  # The global generator is the user's.
_PACKAGES = {"s3": "s3fs", "gs": "gcsfs", "gc": "gcsfs", "az": "adlfs", "hf": "huggingface_hub"}


def _submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    from fsspec.asyn import get_loop

    return asyncio.run_coroutine_threadsafe(work, get_loop())


async def _whole_listing(system: Any, path: str, _: str | None) -> Page:
    system.invalidate_cache(path)
    listed = await _call(system, "ls", path, detail=True)
    system.invalidate_cache(path)  # It would keep a dict for each file for ever.
    return [
        (entry["name"].rstrip("/").rpartition("/")[2], entry["type"] == "directory")
        for entry in listed
        if entry["name"].strip("/") != path.strip("/")  # A bucket's marker of the folder itself.
    ], None


def _call(system: Any, method: str, path: str, **options: Any) -> Coroutine[Any, Any, Any]:
    if system.async_impl:
        coroutine: Coroutine[Any, Any, Any] = getattr(system, f"_{method}")(path, **options)
        return coroutine
    return asyncio.to_thread(getattr(system, method), path, **options)


def _with_defaults(url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The user's options over fsspec's configuration, over what suits many small requests."""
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
        return OSError, f"HTTP status {status}", status >= 500 or status in _PASSING_STATUSES
    final = isinstance(error, (*_FINAL, TypeError, ValueError)) or "Credential" in repr(type(error))
    return OSError, f"{type(error).__name__}: {error}".removesuffix(": "), not final


def _texts(options: object) -> Iterator[str]:
    if isinstance(options, str):
        yield options
    elif isinstance(options, Mapping | list | tuple):
        for value in options.values() if isinstance(options, Mapping) else options:
            yield from _texts(value)
