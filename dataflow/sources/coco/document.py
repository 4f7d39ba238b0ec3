"""Parses a COCO file without ever holding all of it as Python objects.

msgspec only finds where each entry lies, and the entries are then parsed a few at a time. A
segmentation, which is most of a file, stays text until its sample is read.
"""

from __future__ import annotations

import codecs
import difflib
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypedDict

import msgspec

from dataflow.core.progress import progress
from dataflow.errors import PlanError, warn
from dataflow.sources.common.json_errors import not_json
from dataflow.storage.text_encoding import decode_text

FORMAT = "use a file in COCO's format for object detection or keypoints"
ABSENT = msgspec.UNSET
NO_SHAPE = msgspec.Raw(b"null")

_AT_ONCE = 512
_REFUSED = (msgspec.DecodeError, UnicodeError, RecursionError)


class _Lists(TypedDict, total=False):
    images: list[msgspec.Raw] | None
    annotations: list[msgspec.Raw] | None
    categories: list[msgspec.Raw] | None


class Entry(msgspec.Struct, gc=False):
    """The keys that are read, of all three kinds of entry. Their values are checked later."""

    id: Any = ABSENT
    # Of an annotation.
    image_id: Any = ABSENT
    category_id: Any = ABSENT
    bbox: Any = ABSENT
    segmentation: msgspec.Raw = NO_SHAPE
    area: Any = None
    iscrowd: Any = None
    keypoints: Any = None  # A category has their names here.
    attributes: Any = None
    rotation: Any = None
    angle: Any = None
    # Of an image.
    file_name: Any = None
    coco_url: Any = None
    height: Any = None
    width: Any = None
    # Of a category.
    name: Any = ABSENT

    def needed(self, key: str) -> Any:
        if (value := getattr(self, key)) is ABSENT:
            raise KeyError(key)
        return value


_parse_entry = msgspec.json.Decoder(Entry).decode
# For each list, a key that tells its entries from those of the others.
_TELLTALES = {"images": "file_name", "annotations": "image_id", "categories": "supercategory"}


def loads(text: Any) -> Any:
    """JSON of any kind. Python also writes NaN and lone surrogates, which msgspec refuses."""
    try:
        return msgspec.json.decode(text)
    except _REFUSED:
        return json.loads(bytes(text))


class Document:
    """The three lists of the file that messages call `file`."""

    def __init__(self, file: str, data: bytes, encoding: str | None) -> None:
        self.file = file
        content = None if encoding else _locate(data)
        if content is None:
            text = decode_text(data, file, encoding)
            del data
            content = _locate(text) or self._parse_whole(text)
        self._lists = {name: content.get(name) or [] for name in _TELLTALES}
        for name, entries in self._lists.items():
            if not isinstance(entries, list):
                raise self._no_list(name)
        self._check_keys(content)

    def each(self, name: str, read: Callable[[Entry], None]) -> None:
        """Call `read` with each entry of a list, and free the list. An error names the entry."""
        entries, number = self._lists.pop(name), 0
        with progress(f"Reading the {name}", len(entries), " entries") as advance:
            for start in range(0, len(entries), _AT_ONCE):
                chunk = self._parse(name, entries[start : start + _AT_ONCE])
                try:
                    for number in range(len(chunk)):
                        read(chunk[number])
                except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
                    raise self._faulty(name, chunk[number], start + number, error) from None
                advance(len(chunk))

    def _faulty(self, name: str, entry: Entry, number: int, error: Exception) -> PlanError:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        if entry.category_id is entry.bbox is ABSENT and entry.image_id is not ABSENT:
            reason += ", as in files of captions or panoptic segments, which are not read"
        what = "category" if name == "categories" else name[:-1]
        which = f"number {number + 1} in its list" if entry.id is ABSENT else repr(entry.id)
        return PlanError(f"{self.file}, {what} {which}: {reason}", f"correct it, or {FORMAT}")

    def _no_list(self, name: str) -> PlanError:
        return PlanError(f"{self.file}: {name!r} is not a list of objects", FORMAT)

    def _parse(self, name: str, entries: list[Any]) -> list[Entry]:
        with suppress(TypeError, *_REFUSED):
            if isinstance(entries[0], msgspec.Raw):
                return list(map(_parse_entry, entries))
        try:
            parsed = [loads(one) if isinstance(one, msgspec.Raw) else one for one in entries]
            if not all(isinstance(one, dict) for one in parsed):
                raise self._no_list(name)
            return list(map(_as_entry, parsed))
        except (ValueError, RecursionError) as error:
            raise not_json(self.file, error, FORMAT) from None

    def _parse_whole(self, text: str) -> dict[str, Any]:
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise not_json(self.file, error, FORMAT) from None
        if isinstance(content, list):
            raise PlanError(
                f"{self.file} lists no images: it is a bare list, as a model's results are", FORMAT
            )
        return content if isinstance(content, dict) else {}

    def _check_keys(self, content: dict[str, Any]) -> None:
        for name, entries in self._lists.items():
            if entries:
                continue
            if (other := _meant_as(name, content)) is None:
                if name == "images":
                    raise PlanError(f"{self.file} lists no images", FORMAT)
                continue
            reason = f"{self.file} lists no {name}, but has the key {other!r}"
            if name == "images" or (name == "categories" and self._lists["annotations"]):
                raise PlanError(reason, f"rename it to {name!r}")
            warn(f"{reason}, which is not read. If those are its {name}, rename it to {name!r}.")


def _as_entry(parsed: dict[str, Any]) -> Entry:
    values = {key: parsed[key] for key in Entry.__struct_fields__ if key in parsed}
    values["segmentation"] = msgspec.Raw(json.dumps(parsed.get("segmentation")))
    return Entry(**values)


def _locate(text: bytes | str) -> dict[str, Any] | None:
    """The top level, with unparsed entries. None unless it is strict JSON in UTF-8."""
    try:
        lists: dict[str, Any] = dict(msgspec.json.decode(text, type=_Lists))
        if isinstance(text, bytes) and not text.isascii():
            _check_utf8(text)  # msgspec does not look at what it passes over.
        if not all(map(lists.get, _TELLTALES)):
            return {**msgspec.json.decode(text, type=dict[str, msgspec.Raw]), **lists}
    except _REFUSED:
        return None
    return lists


def _check_utf8(data: bytes, step: int = 1 << 20) -> None:
    for _ in codecs.iterdecode((data[n : n + step] for n in range(0, len(data), step)), "utf-8"):
        pass


def _meant_as(name: str, content: dict[str, Any]) -> str | None:
    """A key of the top level that is spelt like `name`, or whose entries look like that list's."""
    others = {key.strip().lower(): key for key in content if key not in _TELLTALES}
    if close := difflib.get_close_matches(name, others, 1, 0.75):
        return others[close[0]]
    return next((k for k in others.values() if _TELLTALES[name] in _first_entry(content[k])), None)


def _first_entry(value: Any) -> dict[str, Any]:
    with suppress(ValueError, LookupError, *_REFUSED):
        if isinstance(value, msgspec.Raw):
            value = [loads(msgspec.json.decode(value, type=list[msgspec.Raw])[0])]
        if isinstance(value, list) and isinstance(value[0], dict):
            return value[0]
    return {}


def plain_id(written: Any) -> Any:
    """Tools that pass ids through a table of floats write 7 as 7.0."""
    return int(written) if isinstance(written, float) and written.is_integer() else written


class Oddities:
    """Counts the entries that deserve a warning, to give one warning for each kind."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._kinds: dict[str, list[Any]] = {}

    def add(self, kind: str, annotation: Entry) -> None:
        """`kind` is the warning after the file's name, with {} for the count and an example."""
        self._kinds.setdefault(kind, [0, annotation])[0] += 1

    def warn(self, *but: str) -> None:
        for kind, (count, first) in self._kinds.items():
            if kind not in but:
                which = "one" if first.id is ABSENT else f"annotation {first.id!r}"
                example = f"{count:,}, such as {which} of the image {first.image_id!r}"
                warn(f"{self._file} has {kind.format(example)}")
