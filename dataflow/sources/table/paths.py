"""A table's paths: a column of them, or a template such as "{id}.jpg" that columns fill in."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from string import Formatter
from typing import Any, NamedTuple

from dataflow.errors import ArgumentError, ArgumentTypeError
from dataflow.sources.common.listed_files import normalize_path
from dataflow.sources.common.packed_strings import Strings
from dataflow.sources.table.cells import (
    Cells,
    Table,
    first_true,
    is_arrow,
    key,
    packed,
    stripped,
    values,
)

_FIELD = re.compile(r"(.+?)(?:\[(?:(\d{1,4})|(\d{0,4}):(\d{0,4}))\])?", re.DOTALL)
_WIDEST = 4096  # Of a field. No system has longer paths.


class _Field(NamedTuple):
    column: str
    part: slice  # Of the cell's text.
    style: str  # As after the colon in `{id:06d}`.


def check_path(what: str, path: object) -> str:
    if not isinstance(path, str) or not key(path):
        raise ArgumentTypeError(f"{what} must be a column's name or a template, not {path!r}")
    try:
        _parse(path)
    except ValueError as error:
        raise ArgumentError(
            f"{what} {path!r} is not a template: {error}",
            "put columns' names in braces, as in '{id}.jpg', '{id:06d}.png' or '{id[:2]}/{id}.jpg'",
        ) from None
    return path


def is_template(path: str) -> bool:
    return "{" in path and "}" in path


def columns_in(path: str) -> list[str]:
    return [piece.column for piece in _parse(path) if isinstance(piece, _Field)]


def _parse(path: str) -> list[str | _Field]:
    if not is_template(path):
        return [_Field(path, slice(None), "")]
    pieces: list[str | _Field] = []
    for text, name, style, conversion in Formatter().parse(path):
        pieces += [text] if text else []
        if name is None:
            continue
        if conversion or (found := _FIELD.fullmatch(name)) is None:
            raise ValueError("a pair of braces holds no plain name")
        if any(float(digits) > _WIDEST for digits in re.findall(r"\d+", style or "")):
            raise ValueError(f"a field is wider than {_WIDEST:,} characters")
        at, start, stop = (int(number) if number else None for number in found.groups()[1:])
        part = slice(start, stop) if at is None else slice(at, at + 1)
        pieces.append(_Field(found[1], part, style or ""))
    if not any(isinstance(piece, _Field) for piece in pieces):
        raise ValueError("it names no column")
    return pieces


def read_paths(table: Table, path: str, remedy: str) -> Strings:
    """Each row's path. `remedy` is for a column that the table lacks."""
    import pyarrow as pa
    import pyarrow.compute as pc

    pieces = [
        pa.scalar(piece.encode("utf-8", "surrogateescape"), pa.large_binary())
        if isinstance(piece, str)
        else _filled(table, piece, table.cells(piece.column, remedy), is_template(path))
        for piece in _parse(path)
    ]
    nothing = pa.scalar(b"", pa.large_binary())
    text = pieces[0] if len(pieces) == 1 else pc.binary_join_element_wise(*pieces, nothing)
    paths = packed(text)
    for mark in (b"\n", b"\0"):
        if paths.may_hold(mark) and (row := first_true(pc.match_substring(text, mark))) is not None:
            raise _not_a_path(table, row, os.fsdecode(paths[row]))
    if paths.may_hold(b"\\"):
        if paths.may_hold(b"://"):
            return Strings(
                normalize_path(p.decode("utf-8", "surrogateescape")) for p in values(text)
            )
        text = pc.replace_substring(text, "\\", "/")
    if pc.starts_with(text, "./").true_count:
        text = pc.if_else(pc.starts_with(text, "./"), pc.binary_replace_slice(text, 0, 2, ""), text)
    elif not paths.may_hold(b"\\"):
        return paths
    return packed(text)


def _filled(table: Table, field: _Field, cells: Cells, in_template: bool) -> Any:
    """What each row puts in the field, as Arrow's `large_binary`."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if field.style or not is_arrow(cells, "large_string", *["integer"] * in_template):
        return pa.array(_formatted(table, field, cells, in_template), pa.large_binary())
    text = cells if table.untyped else stripped(cells.cast(pa.large_string()).fill_null(""))
    if (row := first_true(pc.equal(pc.binary_length(text), 0))) is not None:
        raise _not_a_path(table, row, "")
    if field.part != slice(None):
        stop = _WIDEST if field.part.stop is None else field.part.stop
        text = pc.utf8_slice_codeunits(text, field.part.start or 0, stop)
    return text.cast(pa.large_binary())


def _formatted(table: Table, field: _Field, cells: Cells, in_template: bool) -> Iterator[bytes]:
    for row, cell in enumerate(values(cells)):
        if isinstance(cell, float) and cell.is_integer():  # pandas' ids beside an empty cell.
            cell = int(cell)
        cell = cell.strip() if isinstance(cell, str) else cell
        if type(cell) is int and not in_template:
            template = f"{{{field.column}}}.jpg"
            remedy = f"if it is an id, give a template with the extension, as in path={template!r}"
            raise table.error(row, f"{str(cell)!r} is not a path", remedy)
        if cell in ("", None) or not (isinstance(cell, str) or type(cell) is int):
            raise _not_a_path(table, row, cell)
        try:
            # `06` pads text on the right, and is meant for a number.
            if field.style.endswith("d") or re.fullmatch(r"0\d+", field.style):
                cell = int(cell)
            text = format(cell if field.part == slice(None) else str(cell)[field.part], field.style)
            yield text.encode("utf-8", "surrogateescape")
        except ValueError:
            reason = f"{str(cell)[:80]!r} does not fit the format {field.style!r}"
            raise table.error(row, reason, "correct the row, or the template") from None


def _not_a_path(table: Table, row: int, cell: Any) -> Exception:
    if isinstance(cell, bytes) or (isinstance(cell, dict) and "bytes" in cell):
        reason = "the cell holds bytes, and not a path"
        return table.error(row, reason, "read such rows with FromSequence or Parquet")
    reason = "the path is empty" if cell in ("", None) else f"{str(cell)[:80]!r} is not a path"
    return table.error(row, reason, "name the file, or remove the row")
