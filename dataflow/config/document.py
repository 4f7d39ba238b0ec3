"""YAML text as a tree of items that know their lines.

Scalars stay text. Their type comes from the argument that they are given to, so that a class
named `no` or `010` is a name, and `1e-3` or `"224"` is a number.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import yaml

from dataflow.config.errors import ConfigError, FilePosition, shortened
from dataflow.storage.text_encoding import decode_text

MOST_BYTES = 1_000_000
MOST_DEPTH = 32

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map")}


@dataclass(frozen=True)
class Scalar:
    place: FilePosition
    text: str
    quoted: bool = False
    outside: str = ""  # The start of `text`, if that came from the caller or the environment.

    @property
    def null(self) -> bool:
        return not self.quoted and self.text in ("", "~", "null", "Null", "NULL")

    def __str__(self) -> str:
        return repr(shortened(self.text)) if self.text or self.quoted else "nothing"


@dataclass(frozen=True)
class Listing:
    place: FilePosition
    items: list[Item]

    def __str__(self) -> str:
        return f"a list of {len(self.items)}"


@dataclass(frozen=True)
class Table:
    place: FilePosition
    entries: dict[str, Item]
    anchored: set[str] = field(default_factory=set)  # The keys whose values define an anchor.

    def __str__(self) -> str:
        return "a mapping"

    def allow(self, what: str, keys: list[str]) -> None:
        for key, value in self.entries.items():
            if key not in keys:
                raise value.place.unknown(what, key, keys)


@dataclass(frozen=True)
class Given:
    """A Python object that the caller gave as a variable."""

    place: FilePosition
    value: Any

    def __str__(self) -> str:
        return f"a Python {type(self.value).__name__}"


Item: TypeAlias = Scalar | Listing | Table | Given


def is_null(item: Item) -> bool:
    return isinstance(item, Scalar) and item.null


def too_large(place: FilePosition, what: str) -> ConfigError:
    return place.error(
        f"{what} the limit of 1 MB for a config",
        "keep long lists, such as the classes, in files of their own",
    )


def too_deep(place: FilePosition) -> ConfigError:
    return place.error(f"the config is nested deeper than the limit of {MOST_DEPTH} levels")


def read_document(file: str) -> Item:
    try:
        with open(file, "rb") as stream:
            data = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise FilePosition(file).error(f"the config cannot be read: {error.strerror}") from None
    if len(data) > MOST_BYTES:
        raise too_large(FilePosition(file), "the file is over")
    return parse(decode_text(data), file)


def parse(text: str, file: str) -> Item:
    text = re.sub(r"\r+\n?", "\n", text)
    try:
        anchors = _measure(text, file)
        documents = [node for node in yaml.compose_all(text, _LOADER) if node.value != ""]
    except yaml.YAMLError as error:
        raise _syntax_error(error, text, file) from None
    if not documents:
        return Scalar(FilePosition(file, 1), "")
    if len(documents) > 1:
        place = FilePosition(file, _line(documents[1]))
        raise place.error("a second YAML document starts here", "keep one pipeline in a file")
    return _item(documents[0], FilePosition(file, _line(documents[0])), anchors)


def _line(marked: Any) -> int:
    return int(marked.start_mark.line) + 1


def _end(marked: Any) -> int:
    return int(marked.end_mark.index)


def _measure(text: str, file: str) -> set[int]:
    """Check the size and depth that the text has with its aliases expanded, without expanding
    them. Returns an offset within each value that has an anchor."""
    size = 0
    offsets = set()
    anchors: dict[str, tuple[int, int]] = {}  # The size and the height of each.
    opened: list[list[Any]] = [[None, 0, 0]]  # Anchor, `size` at the start, height so far.
    for event in yaml.parse(text, _LOADER):
        anchor, start, height = getattr(event, "anchor", None), size, 0
        if isinstance(event, yaml.AliasEvent):
            if anchor not in anchors:
                place = FilePosition(file, _line(event))
                raise place.unknown(
                    "no complete anchor before this has the name", str(anchor), anchors
                )
            length, height = anchors[anchor]
            size, anchor = size + length, None
            if size > MOST_BYTES:
                raise too_large(FilePosition(file, _line(event)), "its aliases expand past")
        elif anchor is not None:
            offsets.add(_end(event) - 1)
        if isinstance(event, yaml.ScalarEvent):
            size += len(event.value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append([anchor, start, 0])
            size, anchor = size + 1, None
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start, height = opened.pop()
            height += 1
        if anchor is not None:
            anchors[anchor] = (size - start, height)
        if height > opened[-1][2]:
            opened[-1][2] = height
        if len(opened) - 1 + height > MOST_DEPTH:
            raise too_deep(FilePosition(file, _line(event)))
    return offsets


def _item(node: yaml.Node, place: FilePosition, anchors: set[int] | None = None) -> Item:
    if node.tag not in _PLAIN_TAGS:
        raise place.error(
            f"the tag {shortened(node.tag.replace(_TAG, '!!'))!r} is not supported",
            "leave it out: a value takes the type of its argument",
        )
    if isinstance(node, yaml.ScalarNode):
        return Scalar(place, node.value, bool(node.style))
    if isinstance(node, yaml.SequenceNode):
        items = [_item(item, place.below(n, _line(item))) for n, item in enumerate(node.value)]
        return Listing(place, items)
    table, merged = Table(place, {}), dict[str, Item]()
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise place._replace(line=_line(key)).error(
                "a key is a list or a mapping", "write `Name: {argument: value}`"
            )
        here = place.below(key.value, _line(key))
        if key.value == "<<" and not key.style:
            merged = {**_merged(value, place, here), **merged}
            continue
        if key.value in table.entries:
            raise here.error(
                f"the key {shortened(key.value)!r} is a duplicate of the one on line "
                f"{table.entries[key.value].place.line}",
                "keep one of the two",
            )
        table.entries[key.value] = _item(value, here)
        if anchors and not anchors.isdisjoint(range(_end(key), _end(value))):
            table.anchored.add(key.value)
    return Table(place, {**merged, **table.entries}, table.anchored)


def _merged(node: yaml.Node, place: FilePosition, here: FilePosition) -> dict[str, Item]:
    """The entries that `<<` brings in. The first mapping that has a key wins."""
    entries: dict[str, Item] = {}
    for part in node.value if isinstance(node, yaml.SequenceNode) else [node]:
        table = _item(part, place)
        if not isinstance(table, Table):
            raise here.error(f"`<<` merges mappings, not {table}")
        entries.update({k: v for k, v in table.entries.items() if k not in entries})
    return entries


def _syntax_error(error: yaml.YAMLError, text: str, file: str) -> ConfigError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        place = FilePosition(file, text.count("\n", 0, found.start()) + 1 if found else None)
        character = f"the character {found[0]!r}" if found else "a character"
        return place.error(f"YAML does not allow {character}", "check that this is a config")
    lines = text.split("\n")
    number = min(error.problem_mark.line, len(lines) - 1)
    if "nesting depth" in str(error.problem):  # libyaml has a limit too, and reads far ahead.
        return too_deep(FilePosition(file, number + 1))
    begun = min(error.context_mark.line, number) if error.context_mark else number
    for suspect in (number, begun, max(number - 1, 0)):
        for word, pattern, reason, remedy in _SLIPS:
            if word in str(error.context) and re.search(pattern, lines[suspect][:1000]):
                return _line_place(file, lines, suspect).error(reason, remedy)
    context = f" ({error.context} from line {begun + 1})" if error.context else ""
    return _line_place(file, lines, number).error(
        f"this is not valid YAML: {error.problem}{context}",
        "check the indentation, brackets and quotes here and just above",
    )


def _line_place(file: str, lines: list[str], number: int) -> FilePosition:
    key = re.match(r"[\s-]*(\w+) ?(:|$)", lines[number][:1000])
    return FilePosition(file, number + 1, None, key[1] if key else "")


# A word of the parser's complaint, a pattern in the line, and what is then the matter.
_SLIPS = (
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
