"""A manifest's text, and what its readers for CSV and for JSON share."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dataflow.errors import PlanError
from dataflow.sources.table.cells import key, lacks
from dataflow.storage.text_encoding import decode_text

# How .xlsx, Parquet, gzip and .xls files start.
_NOT_TEXT = (b"PK\x03\x04", b"PAR1", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(rb"(?:\s|(?:#|//)[^\n]*\n)*(?=\{|\[(?:\n|\s*\{))")
_START_SEARCHED = 1 << 16


@dataclass
class ManifestText:
    """A manifest's text. Messages call it `file`, and its header is the line with `needed`."""

    file: str
    data: bytes  # UTF-8, with `\n` for every kind of line break.
    needed: list[str]

    @classmethod
    def decode(
        cls, file: str, data: bytes, needed: Sequence[str], encoding: str | None
    ) -> ManifestText:
        is_text = not data.startswith(_NOT_TEXT)
        # Plain ASCII is UTF-8 already, and a large file is slow to copy.
        if is_text and (encoding or not data.isascii() or 0 in data or 0x1A in data):
            # Joined files keep their byte-order marks.
            data = decode_text(data, file, encoding).replace("\ufeff", "").encode()
        if not is_text or 0 in data:
            raise PlanError(
                f"{file} is not a text file",
                "save it as CSV, TSV or JSON Lines, or load it yourself and use FromTable",
            )
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        return cls(file, data, list(dict.fromkeys(map(key, needed))))

    def json_start(self) -> int | None:
        """Where the JSON starts, below any comments. None if the file is not JSON."""
        found = _JSON_START.match(self.data[:_START_SEARCHED])
        return None if found is None else found.end()

    def error(self, line: int, reason: str, remedy: str | None = None) -> PlanError:
        return PlanError(f"{self.file}, line {line}: {reason}", remedy)

    def no_rows(self) -> PlanError:
        return PlanError(f"{self.file} has no rows", "write a header, and a row for each image")

    def keys(self, written: Sequence[str]) -> list[str]:
        """The columns' names. Hugging Face's `file_name` stands for a `path` that is missing."""
        names = list(map(key, written))
        if "file_name" in names and "path" in {*self.needed} - {*names}:
            names[names.index("file_name")] = "path"
        return names

    def check_header(self, line: int, written: list[str]) -> list[str]:
        names = self.keys(written)
        if twice := [name for name, count in Counter(names).items() if name and count > 1]:
            raise self.error(line, f"two columns are named {twice[0]!r}", "rename one of them")
        if missing := [name for name in self.needed if name not in names]:
            raise self.error(
                line,
                lacks(missing[0], written),
                "name the columns in a header, and give their names as Manifest's path and label; "
                "use label=None if there are no labels",
            )
        return names
