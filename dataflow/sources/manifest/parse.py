"""The rows of a CSV, TSV or JSON Lines file, as people and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

from dataflow.errors import PlanError, printable
from dataflow.storage.text_encoding import decode_text

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_ROWS_AT_ONCE = 1 << 9
_END = "\0"  # Added as a last line. If it ends up inside a cell, a quote was never closed.
# How .xlsx, Parquet, gzip and .xls files start.
_NOT_TEXT = (b"PK\x03\x04", b"PAR1", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")


class Chunk(NamedTuple):
    lines: list[int]  # The line that each row starts on.
    columns: dict[str, list[Any]]  # By `key`. Cells of a CSV file are text, without outer spaces.


def key(name: str) -> str:
    """A column's name in lower case, without the spaces around it."""
    return name.replace("\ufeff", "").strip().lower()


class TableText:
    """A manifest's text. Messages call it `file`, and its header is the line with `needed`."""

    def __init__(self, file: str, data: bytes, needed: Sequence[str], encoding: str | None) -> None:
        self.file, self.needed = file, list(map(key, needed))
        if data.startswith(_NOT_TEXT) or _END in (text := decode_text(data, file, encoding)):
            raise PlanError(f"{file} is not a text file", "save it as CSV, TSV or JSON Lines")
        # Joined files keep their byte-order marks.
        self._data = text.replace("\ufeff", "").encode()
        self.is_json = text[:4096].lstrip("\ufeff \t\r\n").startswith(("{", "[{", "[\n", "[\r"))
        self.delimiter = ""

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether some cell may be a number with a decimal comma. The rows must have been read."""
        pattern = r'[0-9],[0-9]+[ "]*(?:[;|\t\r\n]|$)'
        return self.delimiter != "," and re.search(pattern.encode(), self._data) is not None

    def error(self, line: int, reason: str, remedy: str | None = None) -> PlanError:
        return PlanError(f"{self.file}, line {line}: {reason}", remedy)

    def chunks(self) -> Iterator[Chunk]:
        return self._json_chunks() if self.is_json else self._csv_chunks()

    def _json_chunks(self) -> Iterator[Chunk]:
        rows = self._json_rows()
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            names = dict.fromkeys(chain.from_iterable(row for _, row in some))
            columns = {name: [row.get(name) for _, row in some] for name in names}
            yield Chunk([line for line, _ in some], columns)

    def _csv_chunks(self) -> Iterator[Chunk]:
        above, names = self._header()
        rows = self._csv_rows(above, names)
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            # Columns without a name, such as the index that pandas writes, are left out.
            columns = {name: [row[n] for _, row in some] for n, name in enumerate(names) if name}
            yield Chunk([line for line, _ in some], columns)

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self._data), "utf-8")

    def _json_rows(self) -> Iterator[tuple[int, dict[str, Any]]]:
        remedy = "write one JSON object on each line"
        keys: dict[tuple[str, ...], list[str]] = {}
        for line, text in enumerate(self._lines(), 1):
            if text.isspace():
                continue
            try:
                row = json.loads(text)
            except (ValueError, RecursionError) as error:
                reason = f"not JSON: {getattr(error, 'msg', error)}"
                raise self.error(line, reason, remedy) from None
            if not isinstance(row, dict):
                raise self.error(line, "not a JSON object", remedy)
            if (names := keys.get(tuple(row))) is None:
                names = keys[tuple(row)] = self._check_header(line, list(row))
            yield line, dict(zip(names, row.values(), strict=True))

    def _csv_rows(self, above: int, names: list[str]) -> Iterator[tuple[int, list[str]]]:
        rows = _csv_reader(chain(islice(self._lines(), above, None), [_END]), self.delimiter)
        width, path, line = len(names), names.index(self.needed[0]), above + 1
        try:
            for row in rows:
                start, line = line, above + rows.line_num + 1
                cells = list(map(str.strip, row))
                if row and row[-1].endswith(_END):
                    if row == [_END]:
                        return
                    raise self.error(start, "a quote is never closed", "close or double it")
                if len(cells) != width:
                    if any(cells[width:]):
                        raise self.error(
                            start,
                            f"the row has {len(cells)} cells, and the header has {width}",
                            f"put quotes around a cell that holds {self.delimiter!r}",
                        )
                    cells += [""] * (width - len(cells))
                if any(cells) and cells[path].lower() != names[path]:  # Not a second header.
                    yield start, cells
        except csv.Error as error:
            raise self.error(line, str(error), "look for a quote that is never closed") from None

    def _header(self) -> tuple[int, list[str]]:
        """The header's line number and column names. Sets `delimiter` to the one that fits best."""
        best: tuple[int, int, int, list[str]] = 0, 0, 1, []
        for line, text in enumerate(islice(self._lines(), _LINES_ABOVE_HEADER), 1):
            for delimiter in _DELIMITERS:
                with suppress(csv.Error):
                    cells = next(_csv_reader([text.rstrip("\n")], delimiter))
                    names = set(map(key, cells)) - {""}
                    if (score := (len(names.intersection(self.needed)), len(names))) > best[:2]:
                        best, self.delimiter = (*score, line, cells), delimiter
            if best[0] == len(set(self.needed)):
                break
        *_, line, cells = best
        if not cells:
            raise PlanError(f"{self.file} has no rows", "write a header, and a row for each image")
        while not cells[-1].strip():
            cells.pop()
        return line, self._check_header(line, cells)

    def _check_header(self, line: int, written: list[str]) -> list[str]:
        names = list(map(key, written))
        if len(set(filter(None, names))) < len(names) - names.count(""):
            twice = next(name for name in names if name and names.count(name) > 1)
            raise self.error(line, f"two columns are named {twice!r}", "rename one of them")
        if missing := [name for name in self.needed if name not in names]:
            listed = printable(", ".join(map(repr, written[:20])))[:400]
            raise self.error(
                line,
                f"there is no column {missing[0]!r} among {listed}",
                "name the columns in a header, and give their names as Manifest's path and label; "
                "use label=None if there are no labels",
            )
        return names


def _csv_reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
