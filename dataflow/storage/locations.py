"""Checks, joins and shows locations, without any I/O. A location is an absolute path or a URL."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence
from urllib.parse import quote, unquote, urljoin

from dataflow.errors import ArgumentError, ArgumentTypeError, printable
from dataflow.host import paths

Location = str | os.PathLike[str]

_URL = re.compile(r"(?:\w+::)*[A-Za-z][\w+.-]+://")
# The first form is a password with a slash in it, which people paste without quoting it.
_USER = re.compile(r"(?<=://)(?:[^/:@\[\s]*:(?!\d+(?:[/?]|$))[^@\s]*@)?(?:[^/\s]*@)?")
_QUERY = re.compile(r"(://[^?\s]*)\?\S*")
_BRACES = re.compile(r"\{([^{}]*(?:,|\.\.)[^{}]*)\}")
_MOST_EXPANDED = 1_000_000
_MOST_DIGITS = 255  # No file's name is longer.
_HTTP_PARTS = re.compile(r"([^:]*)(://[^/?#]*)([^?#]*)([^#]*)")
_JOINT = re.compile(r"::(?![0-9A-Fa-f:.]*\])")  # Not within an IPv6 address.
# The stores that wrap no other, so that fsspec's chaining means nothing after them.
_PLAIN_STORE = re.compile(r"(?i)(https?|s3a?|gc?s|az|abfss?|adl|hf|oss|s?ftp|hdfs|file|memory)://")
_PATTERN_END = re.compile(r"(?i)([}*/]|\.(tar(\.\w+)?|tgz|tbz2|txz|parquet|parq|pq))$")


class Url(str):
    """A URL whose `repr` has no credentials, so that no node or source that holds it shows any."""

    __slots__ = ()

    def __repr__(self) -> str:
        return repr(public(self))


def checked(what: str, value: object) -> str:
    """A user's argument as a location."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise ArgumentTypeError(f"{what} must be a path or a URL, not {type(value).__name__}")
    if text.startswith("pipe:"):
        raise ArgumentError(f"{what} cannot be a shell command", "give the URL that it fetches")
    if text.startswith("file://"):
        text = paths.of_file_url(text)
    return Url(text) if is_url(text) else paths.absolute(text)


def checked_all(what: str, value: Location | Sequence[Location]) -> str | tuple[str, ...]:
    """One location, or a list of them."""
    if not isinstance(value, list | tuple):
        return checked(what, value)
    if not value:
        raise ArgumentError(f"{what} is an empty list", "name at least one file")
    return tuple(checked(what, item) for item in value)


def checked_patterns(what: str, value: Location | Sequence[Location]) -> str | tuple[str, ...]:
    """As `checked_all`, where `::` also joins patterns."""
    if isinstance(value, os.PathLike) and isinstance(path := os.fspath(value), str):
        value = path
    if isinstance(value, str):
        parts = split_joined(value)
        return checked_all(what, parts if len(parts) > 1 else value)
    if isinstance(value, list | tuple):
        value = [p for v in value for p in (split_joined(v) if isinstance(v, str) else [v])]
    return checked_all(what, value)


def split_joined(text: str) -> list[str]:
    """The patterns that `::` joins, as in WebDataset. It may also be in a chain, or in a name."""
    first, *others = _JOINT.split(text)
    parts, last = [first], first
    for piece in others:
        # The links of a chain are as in simplecache::s3://bucket/a.tar, or zip://a.tar::all.zip.
        is_word = re.fullmatch(r"\w+", last) and not _PLAIN_STORE.match(parts[-1])
        if is_word or (is_url(last) and not _PLAIN_STORE.match(last)):
            joins = False
        elif is_url(piece) or re.fullmatch(r"\w*cache", piece):
            joins = True
        else:
            joins = not split_query(last)[1] and bool(_PATTERN_END.search(last) or piece[:1] == "/")
        if joins:
            parts.append(piece)
        else:
            parts[-1] += f"::{piece}"
        last = piece
    return [part for part in parts if part] or [text]


def unchained(url: str) -> str:
    """The last link of an fsspec chain, which is where the bytes come from."""
    while not is_http(url) and "::" in url:
        url = url.partition("::")[2]
    return url


def as_sent(url: str) -> str:
    """An HTTP URL with only what cannot be sent escaped, so that a signature stays valid."""
    parts = _HTTP_PARTS.match(re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", url))
    assert parts is not None
    scheme, host, path, query = parts.groups()
    if not host.isascii():
        import yarl

        host = str(yarl.URL(f"{scheme}{host}"))[len(scheme) :].rstrip("/")
    if "/./" in path or "/../" in path:
        path = urljoin("http://host", f"/.{path}").removeprefix("http://host")
    safe = "%/:@!$&'()*+,;=?"
    path, query = quote(os.fsencode(path), safe), quote(os.fsencode(query), f"{safe}[]|^{{}}")
    return f"{scheme.lower()}{host}{path}{query}"


def is_url(location: str) -> bool:
    return "://" in location and _URL.match(location) is not None


def is_http(location: str) -> bool:
    return location[:8].lower().startswith(("http://", "https://"))


def without_user(text: str) -> str:
    return _USER.sub("", text)


def scrubbed(text: str) -> str:
    """Any text, with the user, the password and the query taken from each URL in it."""
    return _QUERY.sub(r"\1", without_user(text))


def public(location: str) -> str:
    """The location without credentials: for `Row.path` and `path` columns."""
    return split_query(without_user(location))[0] if is_url(location) else location


def shown(location: str) -> str:
    """The location as a message names it."""
    return printable(public(location))


def split_query(location: str) -> tuple[str, str]:
    """An HTTP URL's part before the `?`, and the rest. Other locations have no query."""
    base, mark, query = location.partition("?") if "http" in location[:32] else (location, "", "")
    return (base, mark + query) if is_url(base) else (location, "")


def join(folder: str, relative: str) -> str:
    """The location of a relative path in a folder. For HTTP, the path is percent-encoded."""
    if is_http(folder):
        base, query = split_query(folder)
        return f"{base.rstrip('/')}/{quote(os.fsencode(relative))}{query}"
    return f"{folder}{relative}" if folder.endswith("/") else f"{folder}/{relative}"


def parent(location: str) -> str:
    base, query = split_query(location)
    return (base.rstrip("/").rpartition("/")[0] or "/") + query


def name(location: str) -> str:
    """The last part of the path."""
    last = public(location).rstrip("/").rpartition("/")[2]
    return unquote(last) if is_http(location) else last


def expand_braces(pattern: str) -> list[str]:
    """`a-{08..10}.{x,y}` as a shell expands it."""
    parts: list[list[str]] = []
    count = 1
    for number, text in enumerate(_BRACES.split(pattern)):
        choices = _choices(text, _MOST_EXPANDED // count) if number % 2 else [text]
        if choices is None:
            raise ArgumentError(
                f"{shown(pattern)[:200]} stands for more than {_MOST_EXPANDED:,} files",
                "check its braces",
            )
        parts.append(choices)
        count *= len(choices)
    return list(map("".join, itertools.product(*parts)))


def _choices(text: str, most: int) -> list[str] | None:
    """What one pair of braces stands for, or None if that is more than `most` texts."""
    if not (ends := re.fullmatch(r"(\d+)\.\.(\d+)", text)):
        listed = text.split(",") if "," in text else [f"{{{text}}}"]
        return listed if len(listed) <= most else None
    width = max(map(len, ends.groups()))
    if width > _MOST_DIGITS or abs((first := int(ends[1])) - (last := int(ends[2]))) >= most:
        return None
    padded = any(len(end) > 1 and end.startswith("0") for end in ends.groups())
    step = 1 if first <= last else -1
    return [str(number).zfill(width * padded) for number in range(first, last + step, step)]
