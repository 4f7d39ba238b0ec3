"""One page of a remote folder's listing: from S3, an HTTP server's index, or any fsspec store."""

from __future__ import annotations

import asyncio
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from dataflow.storage import locations

Entry = tuple[str, bool]  # A name, and whether it is a folder's.
Page = tuple[list[Entry], str | None]  # With the token or URL of the next page, if any.


async def call(system: Any, method: str, *args: Any, **options: Any) -> Any:
    """Await a public method of an fsspec file system.

    fsspec documents that an asynchronous one has each as a coroutine, with a leading underscore.
    """
    if system.async_impl:
        return await getattr(system, f"_{method}")(*args, **options)
    return await asyncio.to_thread(getattr(system, method), *args, **options)


async def whole_listing(system: Any, path: str, _: str | None) -> Page:
    """A folder as one page, from any file system."""
    system.invalidate_cache(path)
    listed = await call(system, "ls", path, detail=True)
    system.invalidate_cache(path)  # The cache would keep a dict for each file for ever.
    return [
        (entry["name"].rstrip("/").rpartition("/")[2], entry["type"] == "directory")
        for entry in listed
        if entry["name"].strip("/") != path.strip("/")  # A bucket's marker of the folder itself.
    ], None


async def bucket_page(system: Any, path: str, token: str | None) -> Page:
    """One page of an S3 listing. Listing by pages lets each be retried alone."""
    bucket, _, folder = path.strip("/").partition("/")
    prefix = folder + "/" if folder else ""
    more = {"ContinuationToken": token} if token else {}
    query = {"Bucket": bucket, "Prefix": prefix, "Delimiter": "/", **more, **system.req_kw}
    reply = await call(system, "call_s3", "list_objects_v2", **query)
    keys = [entry["Key"] for entry in reply.get("Contents", ())]
    keys += [entry["Prefix"] for entry in reply.get("CommonPrefixes", ())]
    following = reply.get("NextContinuationToken")
    if folder and not (keys or token or following):
        raise FileNotFoundError
    names = [(key[len(prefix) :].rstrip("/"), key.endswith("/")) for key in keys]
    return [entry for entry in names if entry[0]], following


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.folders: set[str] = set()  # Some servers show the slash only in a link's text.
        self.next: str | None = None
        self._open: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if target := values.get("href"):
            if "next" in (values.get("rel") or "").split():
                self.next = target
            elif tag == "a":
                self.targets.append(target)
                self._open = target

    def handle_data(self, data: str) -> None:
        if self._open is not None and data.rstrip().endswith("/"):
            self.folders.add(self._open)

    def handle_endtag(self, tag: str) -> None:
        if tag == "a":
            self._open = None


async def index_page(system: Any, folder: str, following: str | None) -> Page:
    """One page of an HTML index. Links that lead anywhere but into `folder` are ignored."""
    url = following or folder
    page = await call(system, "cat_file", locations.as_sent(url))
    parser = _Links()
    parser.feed(page.decode(errors="surrogateescape"))
    home = urlsplit(folder)
    prefix = unquote(home.path, errors="surrogateescape")

    def within(target: str) -> str | None:
        try:
            parts = urlsplit(urljoin(url, target))
            at_home = (parts.hostname, parts.port) == (home.hostname, home.port)
        except ValueError:
            return None
        path = unquote(parts.path, errors="surrogateescape")
        return path[len(prefix) :] if at_home and path.startswith(prefix) else None

    entries = []
    for target in parser.targets:
        name, slash, deeper = (within(target) or "").partition("/")
        if name and not deeper:
            entries.append((name, bool(slash) or target in parser.folders))
    if parser.next is None or within(parser.next) is None:
        return entries, None
    return entries, urljoin(url, parser.next)
