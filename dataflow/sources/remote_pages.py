"""HTTP has no listings, only the index pages that servers write for folders."""

from __future__ import annotations

from html.parser import HTMLParser
from urllib.parse import unquote, urljoin, urlsplit


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.next: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if target := values.get("href"):
            if "next" in (values.get("rel") or "").split():
                self.next = target
            elif tag == "a":
                self.targets.append(target)


def links(page: bytes, url: str, folder: str) -> tuple[list[tuple[str, bool]], str | None]:
    """The entries of `folder` that the page at `url` links to, and the listing's next page.

    An entry is a name and whether it is a folder. Links that lead anywhere else are ignored.
    """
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
            entries.append((name, bool(slash)))
    if parser.next is None or within(parser.next) is None:
        return entries, None
    return entries, urljoin(url, parser.next)
