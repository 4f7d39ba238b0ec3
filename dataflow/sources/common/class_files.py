"""Reads a file of classes: a name a line, numbered names, or a list or map in JSON or YAML."""

from __future__ import annotations

import ast
import json
import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from dataflow.errors import PlanError, warn

_Lines = list[tuple[int, str]]  # Each one's number and text.

_HEADER = re.compile(
    r"(?:class|label|categor(?:y|ie)|name|specie)e?s?(?:[ _]?names?)?:?", re.IGNORECASE
)
_COMMENT = re.compile(r"(?:^|\s)(?:#|//).*")
_NUMBER = r"(?P<number>[0-9]{1,9})"
_NUMBERED = (
    re.compile(rf"{_NUMBER}(?:\s*[:,;=|]\s*|[.)]?\s+)(?P<name>.+)"),
    re.compile(rf"(?P<name>.+?)(?:\s*[:,;=|]\s*|\s+){_NUMBER}"),
)


def parse_classes(file: str, text: str, used: Collection[str]) -> list[Any] | Mapping[Any, Any]:
    """The names in order, or a map between names and labels.

    `used` has the names that the dataset uses, as far as they are known. They settle whether
    `0 cat` is a number and a name, or one name.
    """
    if (stored := _structured(file, text)) is not None:
        return stored
    # Joined files keep their byte-order marks.
    written = (line.strip() for line in re.split(r"\r*\n|\r", text.replace("\ufeff", "")))
    lines = [(n, line) for n, line in enumerate(written, 1) if line and not line.startswith("# ")]
    wanted = set(map(_composed, used))

    def fits(reading: _Lines) -> bool:
        return not wanted.isdisjoint(_composed(name) for _, name in reading)

    bare = [(n, name) for n, line in lines if (name := _COMMENT.sub("", line).strip())]
    whole = {_composed(line) for _, line in lines}
    if wanted and wanted <= whole and len(whole) == len(lines):
        _warn_of_other_lines(file, lines, wanted)
        return _names(lines)
    if not fits(bare):
        for below_header in (bare, bare[1:]):
            if numbered := _numbered(below_header):
                return numbered
        # ImageNet's lists go on with words after each id.
        if fits(ids := [(n, re.split(r"[\s,;]", line)[0]) for n, line in bare]) and bare[1:]:
            return _names(ids)
        if len(bare) == 1 and re.search("[,;]", bare[0][1]):
            return [name.strip(" \"'") for name in re.split("[,;]", bare[0][1]) if name.strip()]
    if not wanted:  # Nothing tells a comment from a name such as `#tag`.
        _warn_of_other_lines(file, lines, wanted)
        return _names(lines)
    kept = [(n, line) for n, line in lines if _composed(line) in wanted]
    bare = sorted({**dict(bare), **dict(kept)}.items())
    if bare and not fits(bare) and _HEADER.fullmatch(bare[0][1]):
        return _names(bare[1:])
    _warn_of_other_lines(file, bare, wanted)
    return _names(bare)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _structured(file: str, text: str) -> list[Any] | Mapping[Any, Any] | None:
    stored: Any = None
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        if re.match(r"""\s*[\[{]\s*(?:\n|["']|[0-9]+\s*:)""", text):
            try:  # As Python prints them, or with a trailing comma.
                stored = ast.literal_eval(text.strip())
            except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                raise PlanError(f"it is not JSON: {error}", "correct it") from None
        elif file.endswith((".yaml", ".yml")):
            import yaml

            with suppress(yaml.YAMLError, RecursionError):  # The base loader keeps `no` as text.
                stored = yaml.load(text, yaml.BaseLoader)
    if not isinstance(stored, dict):
        return stored if isinstance(stored, list) else None
    for key in ("id2label", "names", "classes"):  # Hugging Face's and Ultralytics' configs.
        if isinstance(stored.get(key), list | dict):
            inner: list[Any] | Mapping[Any, Any] = stored[key]
            return inner
    return stored


def _numbered(lines: _Lines) -> dict[str, int] | None:
    for form in _NUMBERED:
        found = [match for _, line in lines if (match := form.fullmatch(line))]
        if len(found) == len(lines) == len({int(match["number"]) for match in found}):
            names = [re.sub(r"""^(["'])(.*)\1,?$""", r"\2", match["name"]) for match in found]
            _names([(n, name) for (n, _), name in zip(lines, names, strict=True)])
            return {name: int(match["number"]) for name, match in zip(names, found, strict=True)}
    return None


def _names(lines: _Lines) -> list[str]:
    first: dict[str, int] = {}
    for number, name in lines:
        if first.setdefault(name, number) != number:
            raise PlanError(
                f"line {number} has the class {name!r}, which is on line {first[name]} too",
                "name each class once",
            )
    return list(first)


def _warn_of_other_lines(file: str, lines: _Lines, used: Collection[str]) -> None:
    """Of a header or a comment that is read as a class, and so shifts the labels below it."""
    for place, (number, line) in enumerate(lines):
        header = place == 0 and _HEADER.fullmatch(line)
        if (header or re.match("#.|//", line)) and _composed(line) not in used:
            warn(
                f"{file}, line {number}: {line!r} is counted as the class {place}. If it is a "
                "header or a comment, start the line with '# '. If it is a class, list the classes "
                "in JSON."
            )
            return
