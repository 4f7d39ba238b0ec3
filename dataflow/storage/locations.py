"""Checks, joins and shows locations, without any I/O. A location is an absolute path or a URL."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from urllib.parse import quote, unquote

from dataflow.errors import ArgumentError, ArgumentTypeError, printable

Location = str | os.PathLike[str]

_URL = re.compile(r"(?:\w+::)*[A-Za-z][\w+.-]+://")
# The first form is a password with a slash in it, which people paste without quoting it.
_USER = re.compile(r"(?<=://)(?:[^/:@\[\s]*:(?!\d+(?:[/?]|$))[^@\s]*@)?(?:[^/\s]*@)?")
_QUERY = re.compile(r"(://[^?\s]*)\?\S*")
_BRACES = re.compile(r"\{([^{}]*(?:,|\.\.)[^{}]*)\}")
_MOST_EXPANDED = 1_000_000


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
        text = unquote(text.removeprefix("file://").removeprefix("localhost"))
    return Url(text) if is_url(text) else os.path.abspath(os.path.expanduser(text))


def checked_all(what: str, value: Location | Sequence[Location]) -> str | tuple[str, ...]:
    """One location, or a list of them."""
    if not isinstance(value, list | tuple):
        return checked(what, value)
    if not value:
        raise ArgumentError(f"{what} is an empty list", "name at least one file")
    return tuple(checked(what, item) for item in value)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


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
    found = _BRACES.search(pattern)
    if found is None:
        return [pattern]
    head, tails = pattern[: found.start()], expand_braces(pattern[found.end() :])
    choices: Sequence[object] = found[1].split(",")
    width = 0
    if ends := re.fullmatch(r"(\d+)\.\.(\d+)", found[1]):
        first, last = int(ends[1]), int(ends[2])
        choices = range(first, last + 1) if first <= last else range(first, last - 1, -1)
        if any(len(end) > 1 and end.startswith("0") for end in ends.groups()):
            width = max(map(len, ends.groups()))
    elif len(choices) == 1:
        choices = [found[0]]
    if len(choices[: _MOST_EXPANDED + 1]) * len(tails) > _MOST_EXPANDED:
        raise ArgumentError(f"{shown(pattern)} stands for more than {_MOST_EXPANDED:,} files")
    return [f"{head}{str(choice).zfill(width)}{tail}" for choice in choices for tail in tails]
