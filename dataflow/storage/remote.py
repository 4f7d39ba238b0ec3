"""Requests to URLs through fsspec: many at once, retried, and failing without secrets.

They run on fsspec's own event loop, so a waiting request holds no thread.
"""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Coroutine, Iterator, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar, cast

from dataflow.errors import PlanError, printable
from dataflow.storage import locations, remote_listing, retries
from dataflow.storage.failures import Failure
from dataflow.storage.remote_listing import Entry, call
from dataflow.storage.retries import Attempt, Store

T = TypeVar("T")

_SILENCE = 30  # Seconds without a byte, after which an attempt has failed.
_CONNECTIONS = 64
_S3 = ("s3://", "s3a://")
_RETRY_THEMSELVES = ("gs://", "gcs://")  # For half a minute, which no option of gcsfs turns off.
_FEW_STORES = 8  # More are a list of web addresses, some of whose hosts will never answer.
_STAMPS = (
    *("ETag", "etag", "Last-Modified", "LastModified", "last_modified", "updated", "mtime"),
    *("xet_hash", "blob_id"),  # Hugging Face's.
)


class Remote:
    """The file systems of one process, for one set of options. Failures are `OSError`s."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._systems: dict[str, Any] = {}
        self._stores: dict[str, Store] = {}
        self._connections = asyncio.Semaphore(_CONNECTIONS)

    def read(self, url: str, byte_range: tuple[int, int] | None = None) -> Future[bytes]:
        """The file or a (start, stop) range of it. A server without ranges gives the whole file."""
        system, path = self._resolve(url)

        async def attempt() -> bytes:
            if byte_range is None:
                return bytes(await call(system, "cat_file", path))
            start, end = byte_range
            data = bytes(await _read_range(system, path, start, end))
            if len(data) < end - start:
                raise OSError(f"{len(data):,} bytes came of {end - start:,}")
            return data

        return _submit(self._retry(url, attempt, partial(_read_range, system, path, 0, 1)))

    def stat(self, url: str) -> Future[tuple[int | None, str]]:
        """The size, and a text that changes with the content, if the server tells them."""
        system, path = self._resolve(url)

        async def attempt() -> tuple[int | None, str]:
            info = await call(system, "info", path)
            if info.get("type") == "directory":
                raise IsADirectoryError
            return info.get("size"), next((str(info[k]) for k in _STAMPS if info.get(k)), "")

        return _submit(self._retry(url, attempt, partial(_read_range, system, path, 0, 1)))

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
                attempt = partial(page, following)
                entries, following = await self._retry(url, attempt, attempt)
                found += entries
            return list(dict.fromkeys(found))

        return _submit(every_page())

    async def _retry(self, url: str, attempt: Attempt[T], probe: Attempt[object]) -> T:
        host = _host(locations.unchained(url))
        if host not in self._stores:
            attempts = 1 if host.startswith(_RETRY_THEMSELVES) else retries.ATTEMPTS
            self._stores[host] = Store(locations.shown(host), self._connections, attempts)
        result = await self._stores[host].request(url, attempt, probe, self._is_patient)
        if isinstance(result, Failure):  # The library's exception holds the URL and the headers.
            raise result.kind(0, self._scrub(url, result.reason))
        return result[0]

    def _is_patient(self) -> bool:
        return len(self._stores) <= _FEW_STORES

    def _resolve(self, url: str) -> tuple[Any, str]:
        """The file system for a URL, and the path within it."""
        import fsspec

        host = _host(url)
        try:
            if "::" in url and not locations.is_http(url):
                return _resolve_chain(url, self._options)
            if host not in self._systems:
                options = _with_defaults(url, self._options)
                if locations.is_http(url):
                    self._systems[host] = fsspec.filesystem("http", **options)
                else:
                    self._systems[host] = fsspec.core.url_to_fs(url, **options)[0]
                if url.startswith(_S3):
                    self._systems[host].retries = 1
            path = locations.as_sent if locations.is_http(url) else fsspec.core.strip_protocol
            return self._systems[host], path(url)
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


_PACKAGES = {"s3": "s3fs", "gs": "gcsfs", "gc": "gcsfs", "az": "adlfs", "hf": "huggingface_hub"}


def _submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    from fsspec.asyn import get_loop

    return asyncio.run_coroutine_threadsafe(work, get_loop())


def _host(url: str) -> str:
    return "/".join(url.split("/", 3)[:3])


async def _read_range(system: Any, path: str, start: int, end: int) -> Any:
    # Hugging Face's files have a cache that fetches 5 MiB beyond the range. Other stores refuse
    # the option.
    exact = {"cache_type": "none"} if system.protocol == "hf" else {}
    return await call(system, "cat_file", path, start=start, end=end, **exact)


def _resolve_chain(url: str, options: Mapping[str, Any]) -> tuple[Any, str]:
    """For a URL such as simplecache::https://host/a, whose options are given by protocol."""
    import fsspec

    if locations.is_http(last := locations.unchained(url)):
        protocol = last.partition(":")[0].lower()
        options = {**options, protocol: _with_defaults(last, options.get(protocol, {}))}
        url = url.removesuffix(last) + locations.as_sent(last)
    return cast(tuple[Any, str], fsspec.core.url_to_fs(url, **options))


def _with_defaults(url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The user's options, then fsspec's configuration, then defaults for many small requests."""
    import fsspec

    protocol = url.partition(":")[0].lower()
    merged = {**fsspec.config.conf.get(protocol, {}), **options}
    if locations.is_http(url):
        import aiohttp

        timeout = aiohttp.ClientTimeout(total=None, sock_connect=_SILENCE, sock_read=_SILENCE)
        client = {"timeout": timeout, "trust_env": "_proxy" in " ".join(os.environ).lower()}
        client["requote_redirect_url"] = False  # A signature covers the URL as it is spelt.
        merged.setdefault("encoded", True)
        merged["client_kwargs"] = {**client, **merged.get("client_kwargs", {})}
    elif url.startswith(_S3):
        # Left alone, the libraries' retries multiply ours, and s3fs asks for each size first.
        config = {"max_pool_connections": _CONNECTIONS, "retries": {"total_max_attempts": 1}}
        merged["config_kwargs"] = {**config, **merged.get("config_kwargs", {})}
        merged.setdefault("max_concurrency", 1)
    return merged


def _texts(options: object) -> Iterator[str]:
    if isinstance(options, str):
        yield options
    elif isinstance(options, Mapping | list | tuple):
        for value in options.values() if isinstance(options, Mapping) else options:
            yield from _texts(value)
