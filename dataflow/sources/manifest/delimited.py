"""Reads CSV, TSV and plain lists of paths, as people and spreadsheets save them.

Arrow parses a file whose quotes are regular and whose rows are equally long. Python parses any
other, and finds the faults.
"""

from __future__ import annotations

import csv
import io
import os
import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from dataflow.core.arrays import Array
from dataflow.core.progress import tracked
from dataflow.errors import warn
from dataflow.sources.manifest.text import ManifestText
from dataflow.sources.table.cells import Table, flattened, stripped
from dataflow.storage import listing

_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_LONGEST_CELL = 1 << 26
_ROWS_AT_ONCE = 1 << 12
_END = "\0"  # Added as a last line. If it ends up inside a cell, a quote was never closed.
_EXTENSIONS = "|".join(sorted(extension.decode() for extension in listing.IMAGE_EXTENSIONS))
_PLAIN_ROW = re.compile(rf'(.+?\.(?:{_EXTENSIONS}))"?(?:\s*?([,;\t|])|\s|$)\s*(.*)', re.IGNORECASE)
_QUOTING = 'put the cell in quotes and double the quotes inside it, as in "a 24"" screen"'

_Parsed = tuple[Array, list[Any]]  # Each row's line, and each column as Arrow's text.


@dataclass
class _Layout:
    names: list[str]
    delimiter: str
    above: int  # The number of lines before the first row.
    quoted: bool = True  # Whether a quote that starts a cell encloses it.


class _StrayQuote(Exception):
    """A quote that encloses no cell has taken in the lines below it."""

    def __init__(self, line: int, reason: str) -> None:
        self.line, self.reason = line, reason


def read_delimited(text: ManifestText) -> Table:
    import pyarrow.compute as pc

    with _long_cells():
        layout = _find_layout(text)
        lines, cells = _parse(text, layout)
    # Columns without a name, such as the index that pandas writes, are left out.
    columns = {name: column for name, column in zip(layout.names, cells, strict=True) if name}
    if (kept := _real_rows(cells, columns[text.needed[0]], text.needed[0])) is not None:
        lines = lines[kept.to_numpy(zero_copy_only=False)]
        columns = {name: pc.filter(column, kept) for name, column in columns.items()}
    if not len(lines):
        raise text.no_rows()
    number = r'[0-9],[0-9]+[ "]*(?:[;|\t\n]|$)'
    commas = layout.delimiter != "," and b"," in text.data and _search(text.data, number)
    return Table(text.file, columns, lines, untyped=True, decimal_commas=commas)


@contextmanager
def _long_cells() -> Iterator[None]:
    """Python's limit is a setting of the whole process, and too low for a mask's run lengths."""
    before = csv.field_size_limit(_LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8")


def _reader(lines: Iterable[str], delimiter: str, quoted: bool = True) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quoting=quoting)


def _search(data: Any, pattern: str) -> bool:
    """Arrow's regular expressions take linear time, and no memory for a repeated group."""
    import pyarrow as pa
    import pyarrow.compute as pc

    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    whole = pa.Array.from_buffers(pa.large_binary(), 1, buffers)
    return bool(pc.match_substring_regex(whole, pattern).true_count)


def _find_layout(text: ManifestText) -> _Layout:
    """The header is the first line with the needed names, under the delimiter that fits best."""
    top = list(islice(_lines(text.data), _LINES_ABOVE_HEADER))
    best: tuple[int, int, int, str, list[str]] = 0, 0, 1, ",", []
    for line, written in enumerate(top, 1):
        for delimiter in _DELIMITERS:
            with suppress(csv.Error):
                cells = next(_reader([written.rstrip("\n")], delimiter))
                names = set(text.keys(cells)) - {""}
                if (score := (len(names.intersection(text.needed)), len(names))) > best[:2]:
                    best = *score, line, delimiter, cells
        if best[0] == len(text.needed):
            break
    found, _, line, delimiter, cells = best
    if not cells:
        raise text.no_rows()
    if not found and (plain := _plain_layout(text, top)) is not None:
        return plain
    while not cells[-1].strip():
        cells.pop()
    return _Layout(text.check_header(line, cells), delimiter, line)


def _plain_layout(text: ManifestText, top: list[str]) -> _Layout | None:
    """That of a list without a header, whose lines have an image's path and perhaps its label."""
    rows = [(n, line.strip()) for n, line in enumerate(top) if line.strip()[:1] not in ("", "#")]
    if not rows or not {*text.needed} <= {"path", "label"}:
        return None
    above, first = rows[0]
    if (row := _PLAIN_ROW.fullmatch(first)) is None:
        return None
    if not row[3] and "label" in text.needed:
        raise text.error(above + 1, "the list has no header, and no labels", "pass label=None")
    return _Layout(["path", "label"] if row[3] else ["path"], row[2] or " ", above)


def _parse(text: ManifestText, layout: _Layout) -> _Parsed:
    start = sum(map(len, islice(io.BytesIO(text.data), layout.above)))
    if (parsed := _parse_with_arrow(text, layout, start)) is not None:
        return parsed
    if layout.delimiter == " ":
        return _gather(text, layout, _spaced_rows(text, layout))
    try:
        return _gather(text, layout, _rows(text, layout))
    except _StrayQuote as stray:
        tabs = (line.count(b"\t") for line in io.BytesIO(text.data[start:]) if line.strip())
        if layout.delimiter != "\t" or set(tabs) != {len(layout.names) - 1}:
            raise text.error(stray.line, stray.reason, _QUOTING) from None
    # Every line is a whole row, so the cells were joined with tabs and never quoted.
    layout.quoted = False
    return _parse(text, layout)


def _regular_cells(delimiter: str) -> str:
    """The pattern of lines in which every quote that starts a cell also ends it."""
    mark = f"\\x{ord(delimiter):02x}"
    cell = f'(?:"[^"]*(?:""[^"]*)*" *| *(?:[^"{mark}\\n ][^{mark}\\n]*)?)'
    return f"{cell}(?:[{mark}\\n]{cell})*"


def _parse_with_arrow(text: ManifestText, layout: _Layout, start: int) -> _Parsed | None:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    body, delimiter = memoryview(text.data)[start:], layout.delimiter
    quotes = layout.quoted and text.data.find(b'"', start) >= 0
    if quotes and (delimiter == " " or not _search(body, f"^{_regular_cells(delimiter)}$")):
        return None
    names = list(map(str, range(len(layout.names))))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quotes else False,
                newlines_in_values=quotes,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
            ),
        )
    except pa.ArrowException:
        return None
    lines = np.arange(layout.above + 1, layout.above + 1 + len(table), dtype=np.int32)
    spaces = set(" \t\v\f\x1c\x1d\x1e\x1f") - {delimiter}
    padded = quotes or not text.data.isascii() or any(s.encode() in text.data for s in spaces)
    columns = [flattened(stripped(column) if padded else column) for column in table.columns]
    if delimiter == " " and pc.starts_with(columns[0], "#").true_count:
        return None
    if quotes and text.data.count(b"\n", start, -1) + 1 != len(table):
        breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in table.columns)
        lines += np.cumsum(breaks) - breaks
        _warn_of_rows_in_cells(text, layout, lines, np.flatnonzero(breaks), columns)
    return lines, columns


def _warn_of_rows_in_cells(
    text: ManifestText, layout: _Layout, lines: Array, rows: Array, columns: list[Any]
) -> None:
    """`rows` are those that take several lines."""
    cells = zip(*(column.take(rows).to_pylist() for column in columns), strict=True)
    for line, row in zip(lines[rows].tolist(), cells, strict=True):
        if _holds_rows(text, layout, row):
            _warn_of_rows_in_cell(text, line)
            return


def _warn_of_rows_in_cell(text: ManifestText, line: int) -> None:
    warn(
        f"{text.file}, line {line}: a quoted cell runs over several lines that look like rows of "
        f"their own, and are not read as such. If they are rows, {_QUOTING}."
    )


def _holds_rows(text: ManifestText, layout: _Layout, cells: Iterable[str]) -> bool:
    """Whether a later line of this row has a path like the row's own, in the same place."""
    place = layout.names.index(text.needed[0])
    first, *later = (
        line.split(layout.delimiter) for line in layout.delimiter.join(cells).split("\n")
    )
    if len(first) <= place:
        first = later[-1]
    extension = os.path.splitext(first[min(place, len(first) - 1)].strip())[1]
    paths = [row[place].strip() for row in later if len(row) >= len(layout.names)]
    if extension:
        return any(path.endswith(extension) or listing.is_image(path.encode()) for path in paths)
    return any(re.fullmatch(r"\S*\d\S*", path) for path in paths)


def _rows(text: ManifestText, layout: _Layout) -> Iterator[tuple[int, list[str]]]:
    written: list[str] = []  # The lines of the row that is being read.

    def noted(line: str) -> str:
        written.append(line)
        return line

    lines = chain(islice(_lines(text.data), layout.above, None), [_END])
    spaced = re.compile(_regular_cells(layout.delimiter).replace('(?:"[', '(?: *"[')).fullmatch
    width, line, warned = len(layout.names), layout.above + 1, False
    try:
        for row in _reader(map(noted, lines), layout.delimiter, layout.quoted):
            start, line, whole = line, line + len(written), "".join(written)
            written.clear()
            if whole == _END:
                return
            if whole.endswith(_END):
                raise _StrayQuote(start, "a quote is never closed")
            if layout.quoted and '"' in whole:
                regular = spaced(whole) is not None
                if line - start > 1 and _holds_rows(text, layout, row):
                    if not regular:
                        reason = f"a quote takes in the rows below it, down to line {line - 1}"
                        raise _StrayQuote(start, reason)
                    if not warned:
                        _warn_of_rows_in_cell(text, start)
                        warned = True
                elif not regular and not warned:
                    warn(
                        f"{text.file}, line {start}: a cell goes on after its closing quote, and "
                        f"is read without the quotes. To keep them, {_QUOTING}."
                    )
                    warned = True
            if len(row) > width and "".join(row[width:]).strip():
                raise text.error(
                    start,
                    f"the row has {len(row)} cells, and the header has {width}",
                    f"put quotes around a cell that holds {layout.delimiter!r}",
                )
            yield start, row if len(row) == width else (row + [""] * width)[:width]
    except csv.Error:
        reason = f"a cell has more than {_LONGEST_CELL:,} characters"
        raise text.error(line, reason, "look for a quote that is never closed") from None


def _spaced_rows(text: ManifestText, layout: _Layout) -> Iterator[tuple[int, list[str]]]:
    """Paths and labels may both hold spaces, so the label starts after the extension."""
    width = len(layout.names)
    for line, written in enumerate(map(str.strip, _lines(text.data)), 1):
        if written[:1] in ("", "#"):
            continue
        row = _PLAIN_ROW.fullmatch(written)
        if row is None or (row[3] and width == 1):
            wanted = "a path with an image's extension" + ", and then its label" * (width - 1)
            raise text.error(line, f"the line is not {wanted}", "correct it, or add a header")
        yield line, [row[1].removeprefix('"'), row[3]][:width]


def _gather(text: ManifestText, layout: _Layout, rows: Iterator[tuple[int, list[str]]]) -> _Parsed:
    import pyarrow as pa

    lines, kind = array("i"), pa.large_string()
    chunks: list[list[Any]] = [[pa.array([], kind)] for _ in layout.names]
    rows = tracked(rows, f"Reading {text.file}", " rows")
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        lines.extend(line for line, _ in some)
        for place, column in enumerate(chunks):
            column.append(stripped(pa.array([row[place] for _, row in some], kind)))
    return np.frombuffer(lines, np.int32), list(map(pa.concat_arrays, chunks))


def _real_rows(columns: list[Any], paths: Any, header: str) -> Any:
    """Which rows are neither blank nor a second header. None if all are."""
    import pyarrow.compute as pc

    headers = {header, "file_name"} if header == "path" else {header}
    lengths = pc.binary_length(paths).to_numpy()
    if not np.isin(lengths, [0, *map(len, headers)]).any() and header.isascii():
        return None
    kept = pc.greater(pc.binary_length(paths), 0)
    for column in columns:
        kept = pc.or_(kept, pc.greater(pc.binary_length(column), 0))
    lowered = pc.utf8_lower(paths)
    for name in headers:
        kept = pc.and_(kept, pc.not_equal(lowered, name))
    return kept
