"""Finds the file that goes with each image: by its name, or else by what wildcards matched."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from dataflow.errors import PlanError, printable
from dataflow.storage import locations
from dataflow.storage.locations import shown

# A run of wildcards counts as one, so that `??` in one glob answers to `*` in another.
_WILDCARDS = re.compile(r"((?:[*?]|\[!?\]?[^\]]*\])+)")
_Keys = Callable[[str], tuple[str, str]]  # A file's key with its subfolder, and without.


class Found(NamedTuple):
    """The files at the folder or glob `location`, as `paths` below `root`, which may be empty."""

    location: str
    root: str
    paths: list[str]
    is_glob: bool = False

    def locate(self, path: str) -> str:
        return locations.join(self.root, path) if self.root else path


def pair(images: Found, others: Found, what: str) -> list[str]:
    """Each image's path among `others`, which messages call `what`, as in "mask"."""
    by_name, matched = _index(others.paths, _name), _matched(images)
    by_match = None  # Made only if a name finds nothing.
    owners: dict[str, str] = {}
    paired = []
    for image in images.paths:
        if not (found := by_name(_name(image))):
            by_match = by_match or _index(others.paths, _matched(others))
            found = by_match(matched(image))
        if len(found) == 1 and owners.setdefault(found[0], _stem(image)) == _stem(image):
            paired.append(found[0])
            continue
        problem = f"several {what}s ({printable(', '.join(found[:3]))})" if found else f"no {what}"
        raise PlanError(
            f"the image {shown(images.locate(image))} has "
            f"{f'no {what} of its own' if len(found) == 1 else problem} "
            f"at {shown(others.location)}",
            f"give each image one {what} with the same name before the extension, or use globs "
            "whose wildcards match the same text, as '*_image.jpg' and '*_mask.png' do",
        )
    return paired


def _index(paths: list[str], keys: _Keys) -> Callable[[tuple[str, str]], list[str]]:
    """Looks up the files with a key: those in the same subfolder, or else all."""
    in_folder, anywhere = defaultdict(list), defaultdict(list)
    for path in paths:
        whole, last = keys(path)
        in_folder[whole].append(path)
        anywhere[last].append(path)
    return lambda wanted: in_folder.get(wanted[0]) or anywhere.get(wanted[1], [])


def _stem(path: str) -> str:
    return posixpath.splitext(locations.public(path))[0]


def _name(path: str) -> tuple[str, str]:
    return _stem(path), posixpath.basename(_stem(path))


def _matched(found: Found) -> _Keys:
    """The keys of a file's name without the text that its glob spells out, and its extension."""
    glob = posixpath.basename(locations.public(found.location)) if found.is_glob else "*"
    pieces = _WILDCARDS.split(glob)
    pattern = re.compile("(.*)".join(map(re.escape, pieces[::2])), re.DOTALL)

    def keys(path: str) -> tuple[str, str]:
        folder, name = posixpath.split(locations.public(path))
        parts = list(match.groups()) if (match := pattern.fullmatch(name)) else [name]
        if parts and not pieces[-1]:  # The last wildcard took the extension too.
            parts[-1] = "" if pieces[-3].endswith(".") else posixpath.splitext(parts[-1])[0]
        last = "\0".join(filter(None, parts))
        # Where the glob spells out the whole name, only the folder tells files apart.
        return f"{folder}/{last}", last or f"{folder}/"

    return keys
