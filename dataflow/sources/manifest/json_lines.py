"""Reads JSON Lines, or a JSON list of objects.

Arrow parses a file whose rows are flat and alike. Python parses any other, and finds the faults.
"""

from __future__ import annotations

import io
import json
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, repeat
from typing import Any

import numpy as np

from dataflow.core.progress import tracked
from dataflow.errors import PlanError
from dataflow.sources.manifest.text import ManifestText
from dataflow.sources.table.cells import Table, flattened

_ROWS_AT_ONCE = 1 << 9
_REMEDY = "write one JSON object on each line"
_SPACE = re.compile(r"\s*")
_Rows = Iterator[tuple[int, Any]]  # Each row's line and value.


def read_json(text: ManifestText, start: int) -> Table:
    first_line = text.data.count(b"\n", 0, start) + 1
    if text.data.startswith(b"[", start):
        return _gather(text, _list_items(text, text.data[start:].decode(), first_line))
    return _read_with_arrow(text, start, first_line) or _gather(text, _lines(text))


def _read_with_arrow(text: ManifestText, start: int, first_line: int) -> Table | None:
    import pyarrow as pa
    import pyarrow.json

    data = text.data[start:].rstrip()
    line, first = next(_lines(text))
    names = _names(text, line, first)
    # The types are stated, since Arrow would turn text that looks like a date into one.
    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    if not types.keys() >= set(map(type, first.values())):
        return None
    try:
        schema = pa.schema([(name, types[type(value)]) for name, value in first.items()])
        table = pyarrow.json.read_json(
            pa.py_buffer(data),
            pyarrow.json.ReadOptions(use_threads=False),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (pa.ArrowException, UnicodeError):
        return None
    columns = dict(zip(names, map(flattened, table.columns), strict=True))
    if len(table) != data.count(b"\n") + 1 or any(columns[n].null_count for n in text.needed):
        return None
    return Table(text.file, columns, np.arange(first_line, first_line + len(table), dtype=np.int32))


def _lines(text: ManifestText) -> _Rows:
    for line, data in enumerate(io.BytesIO(text.data), 1):
        written = data.decode().strip()
        if written and not written.startswith(("#", "//")):
            try:
                yield line, json.loads(written)
            except (ValueError, RecursionError) as error:
                raise _not_json(text, line, error) from None


def _list_items(text: ManifestText, written: str, first_line: int) -> _Rows:
    def past_spaces(at: int) -> int:
        return found.end() if (found := _SPACE.match(written, at)) else at

    decoder, line, counted, at = json.JSONDecoder(), first_line, 0, past_spaces(1)
    while written[at : at + 1] != "]":
        line, counted = line + written.count("\n", counted, at), at
        try:
            row, at = decoder.raw_decode(written, at)
        except (ValueError, RecursionError) as error:
            line = (
                first_line - 1 + error.lineno if isinstance(error, json.JSONDecodeError) else line
            )
            raise _not_json(text, line, error) from None
        yield line, row
        if written[(at := past_spaces(at)) : at + 1] not in (",", "]"):
            raise text.error(
                line, "no ',' or ']' follows this object", "add the one that is missing"
            )
        at = past_spaces(at + (written[at] == ","))
    if written[at + 1 :].strip():
        raise text.error(line + written.count("\n", counted, at), "more follows the list", _REMEDY)


def _not_json(text: ManifestText, line: int, error: Exception) -> PlanError:
    if isinstance(error, RecursionError):
        return text.error(line, "its values are nested too deeply", "flatten them")
    if isinstance(error, json.JSONDecodeError):
        before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
        if re.match(r",\s*(?:$|[\]}])", after) or (before[-1:] == "," and after[:1] in ("]", "}")):
            return text.error(line, "not JSON: it has a trailing comma", "remove that comma")
        if after.startswith(("'", "True", "False", "None", "nan")):
            return text.error(line, "not JSON, but printed by Python", "write it with json.dumps")
    return text.error(line, f"not JSON: {getattr(error, 'msg', error)}", _REMEDY)


def _names(text: ManifestText, line: int, row: Any) -> list[str]:
    if not isinstance(row, dict):
        raise text.error(line, "not a JSON object", _REMEDY)
    return text.check_header(line, list(row))


def _gather(text: ManifestText, rows: _Rows) -> Table:
    lines = array("i")
    columns: dict[str, _Cells] = defaultdict(lambda: _Cells(lines))
    known: dict[tuple[str, ...], list[str]] = {}
    rows = tracked(rows, f"Reading {text.file}", " rows")
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        found: dict[str, dict[int, Any]] = defaultdict(dict)
        for index, (line, row) in enumerate(some, len(lines)):
            if not isinstance(row, dict) or (names := known.get(tuple(row))) is None:
                names = known[tuple(row)] = _names(text, line, row)
            for name, cell in zip(names, row.values(), strict=True):
                found[name][index] = cell
        for name, cells in found.items():
            try:
                columns[name].add(cells)
            except RecursionError as error:
                raise _not_json(text, some[0][0], error) from None
        lines.extend(line for line, _ in some)
    if not lines:
        raise text.no_rows()
    return Table(text.file, dict(columns), np.frombuffer(lines, np.int32))


class _Cells:
    """A column in chunks of JSON, since millions of Python objects would be large.

    Rows that lack its key take no room, and give None.
    """

    def __init__(self, lines: array[int]) -> None:
        self._lines = lines  # One for each row of the table.
        self._chunks: list[tuple[int, str]] = []  # The first row of each, and its cells.

    def add(self, cells: dict[int, Any]) -> None:
        first, last = next(iter(cells)), next(reversed(cells))
        self._chunks.append((first, json.dumps(list(map(cells.get, range(first, last + 1))))))

    def __iter__(self) -> Iterator[Any]:
        given = 0
        for first, chunk in self._chunks:
            yield from repeat(None, first - given)
            yield from (cells := json.loads(chunk))
            given = first + len(cells)
        yield from repeat(None, len(self._lines) - given)
