"""YAML text as a tree of values that know their lines.

Scalars stay text. Their type comes from the argument that they are given to, so that a class
named `no` or `010` is a name, and `1e-3` or `"224"` is a number.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from dataflow.config.errors import MAX_BYTES, MAX_DEPTH, ConfigError, FilePosition, shorten
from dataflow.errors import DataflowError
from dataflow.storage.text_encoding import decode_text

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map")}


@dataclass(frozen=True)
class YamlValue:
    """A value as the config spells it. `str()` gives the words that messages use for it."""

    where: FilePosition

    @property
    def null(self) -> bool:
        return False


@dataclass(frozen=True)
class Scalar(YamlValue):
    text: str
    quoted: bool = False
    external: str = ""  # The start of `text`, if the caller or the environment gave it.

    @property
    def null(self) -> bool:
        return not self.quoted and self.text in ("", "~", "null", "Null", "NULL")

    def __str__(self) -> str:
        return repr(shorten(self.text)) if self.text or self.quoted else "nothing"


@dataclass(frozen=True)
class YamlList(YamlValue):
    items: list[YamlValue]

    def __str__(self) -> str:
        return f"a list of {len(self.items)}"


@dataclass(frozen=True)
class YamlMap(YamlValue):
    entries: dict[str, YamlValue]
    anchored: set[str] = field(default_factory=set)  # The keys whose values define an anchor.

    def __str__(self) -> str:
        return "a mapping"

    def check_keys(self, what: str, keys: list[str]) -> None:
        """Refuse any key but these. `what` starts the message."""
        for key, value in self.entries.items():
            if key not in keys:
                raise value.where.unknown(what, key, keys)


@dataclass(frozen=True)
class PythonValue(YamlValue):
    """A Python object that the caller gave as a variable."""

    value: Any

    def __str__(self) -> str:
        return f"a Python {type(self.value).__name__}"


def read_bytes(file: str) -> bytes:
    try:
        with open(file, "rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise FilePosition(file).error(f"the config cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise FilePosition(file).too_large("the file is over")
    return data


def decode(data: bytes, file: str, encoding: str | None) -> str:
    try:
        return decode_text(data, file, encoding)
    except DataflowError as error:
        reason = error.reason.replace(file, "the file", 1)  # A ConfigError starts with its name.
        remedy = error.remedy if encoding else f"check that this is a config; if so, {error.remedy}"
        raise FilePosition(file).error(reason, remedy) from None


def parse(text: str, file: str) -> YamlValue:
    text = re.sub(r"\r+\n?", "\n", text)
    try:
        anchors = _check_limits(text, file)
        documents = [node for node in yaml.compose_all(text, _LOADER) if node.value != ""]
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, file) from None
    if not documents:
        return Scalar(FilePosition(file, 1), "")
    if len(documents) > 1:
        where = FilePosition(file, _line_of(documents[1]))
        raise where.error("a second YAML document starts here", "keep one pipeline in a file")
    return _convert(documents[0], FilePosition(file, _line_of(documents[0])), anchors)


def _line_of(marked: Any) -> int:
    return int(marked.start_mark.line) + 1


def _end_offset(marked: Any) -> int:
    return int(marked.end_mark.index)


def _check_limits(text: str, file: str) -> set[int]:
    """Refuse a text that would be too large or too deep once its aliases are expanded.

    Returns an offset within each value that has an anchor, since PyYAML's nodes do not keep those.
    """
    size = 0
    offsets = set()
    anchors: dict[str, tuple[int, int]] = {}  # Each anchored value's size and levels of nesting.
    # For each list or mapping that is open: its anchor, `size` at its start, and its levels so far.
    stack: list[list[Any]] = [[None, 0, 0]]
    for event in yaml.parse(text, _LOADER):
        anchor, start, height = getattr(event, "anchor", None), size, 0
        if isinstance(event, yaml.AliasEvent):
            if anchor not in anchors:
                what = "no complete anchor before this has the name"
                raise FilePosition(file, _line_of(event)).unknown(what, str(anchor), anchors)
            length, height = anchors[anchor]
            size, anchor = size + length, None
            if size > MAX_BYTES:
                raise FilePosition(file, _line_of(event)).too_large("its aliases expand past")
        elif anchor is not None:
            offsets.add(_end_offset(event) - 1)
        if isinstance(event, yaml.ScalarEvent):
            size += len(event.value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append([anchor, start, 0])
            size, anchor = size + 1, None
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start, height = stack.pop()
            height += 1
        if anchor is not None:
            anchors[anchor] = (size - start, height)
        stack[-1][2] = max(stack[-1][2], height)
        if len(stack) - 1 + height > MAX_DEPTH:
            raise FilePosition(file, _line_of(event)).too_deep()
    return offsets


def _convert(node: yaml.Node, where: FilePosition, anchors: set[int] | None = None) -> YamlValue:
    """PyYAML's node as a `YamlValue`. `anchors` is given only for the top level."""
    if node.tag not in _PLAIN_TAGS:
        raise where.error(
            f"the tag {shorten(node.tag.replace(_TAG, '!!'))!r} is not supported",
            "leave it out: a value takes the type of its argument",
        )
    if isinstance(node, yaml.ScalarNode):
        return Scalar(where, node.value, bool(node.style))
    if isinstance(node, yaml.SequenceNode):
        items = [_convert(one, where.below(n, _line_of(one))) for n, one in enumerate(node.value)]
        return YamlList(where, items)
    mapping, merged = YamlMap(where, {}), dict[str, YamlValue]()
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            here = where._replace(line=_line_of(key))
            raise here.error("a key is a list or a mapping", "write `Name: {argument: value}`")
        here = where.below(key.value, _line_of(key))
        if key.value == "<<" and not key.style:
            merged = {**_merge(value, where, here), **merged}
            continue
        if key.value in mapping.entries:
            raise here.error(
                f"the key {shorten(key.value)!r} is a duplicate of the one on line "
                f"{mapping.entries[key.value].where.line}",
                "keep one of the two",
            )
        mapping.entries[key.value] = _convert(value, here)
        if anchors and not anchors.isdisjoint(range(_end_offset(key), _end_offset(value))):
            mapping.anchored.add(key.value)
    return YamlMap(where, {**merged, **mapping.entries}, mapping.anchored)


def _merge(node: yaml.Node, where: FilePosition, here: FilePosition) -> dict[str, YamlValue]:
    """The entries that `<<` brings in. The first mapping that has a key wins."""
    entries: dict[str, YamlValue] = {}
    for part in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        mapping = _convert(part, where)
        if not isinstance(mapping, YamlMap):
            raise here.error(f"`<<` merges mappings, not {mapping}")
        entries.update({k: v for k, v in mapping.entries.items() if k not in entries})
    return entries


def _syntax_error(error: yaml.YAMLError, text: str, file: str) -> ConfigError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        where = FilePosition(file, text.count("\n", 0, found.start()) + 1 if found else None)
        character = f"the character {found[0]!r}" if found else "a character"
        return where.error(f"YAML does not allow {character}", "check that this is a config")
    lines = text.split("\n")
    number = min(error.problem_mark.line, len(lines) - 1)
    if "nesting depth" in str(error.problem):  # libyaml has a limit too, and reads far ahead.
        return FilePosition(file, number + 1).too_deep()
    context_line = min(error.context_mark.line, number) if error.context_mark else number
    for suspect in (number, context_line, max(number - 1, 0)):
        for word, pattern, reason, remedy in _COMMON_MISTAKES:
            if word in str(error.context) and re.search(pattern, lines[suspect][:1000]):
                return _position_of_line(file, lines, suspect).error(reason, remedy)
    context = f" ({error.context} from line {context_line + 1})" if error.context else ""
    return _position_of_line(file, lines, number).error(
        f"this is not valid YAML: {error.problem}{context}",
        "check the indentation, brackets and quotes here and just above",
    )


def _position_of_line(file: str, lines: list[str], number: int) -> FilePosition:
    key = re.match(r"[\s-]*(\w+) ?(:|$)", lines[number][:1000])
    return FilePosition(file, number + 1, None, key[1] if key else "")


# A word in the parser's error, a pattern in the line, and the reason and remedy if both match.
_COMMON_MISTAKES = (
    ("", r"^[ -]*\t", "there is a tab in the indentation", "indent with spaces"),
    ("", r"(^[ -]*|:)\xa0", "there is a no-break space", "replace it with a plain space"),
    ("", r"^```", "there is a Markdown code fence", "delete the lines with ```"),
    (
        "flow",
        r"(^|[\s{\[,])[^\s\"'{\[,]*\$\{",
        "a variable inside [...] or {...} needs quotes",
        'write "${name}"',
    ),
    (
        "quoted",
        r'"[^"]*\\',
        "a backslash inside double quotes starts an escape",
        "use single quotes or forward slashes",
    ),
)
