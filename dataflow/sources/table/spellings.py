"""A label's cell as a name or a tuple of names, however Python, NumPy or torch printed it."""

from __future__ import annotations

import ast
import json
import os
import re
import unicodedata
import warnings
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

Spelled: TypeAlias = str | tuple[str, ...]

DEEPEST = 32

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_CALL = re.compile(
    r"(?:(?:np|numpy)\.\w+|array|tensor)\((.*?)(?:,\s*(?:dtype|device|shape)=.*)?\)", re.DOTALL
)
_ITEM = re.compile(rf"""(?:np|numpy)\.\w+\((?:{_QUOTED}|[^()]*)\)|{_QUOTED}|[^\s,'"()\[\]{{}}]+""")
_ROW = re.compile(r"(?:array|tensor)\(\[[^\[\]]*\][^()\[\]]*\)|\[[^\[\]]*\]")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?", re.IGNORECASE)
_WORDS = {"True": "true", "False": "false", "true": "true", "false": "false", "...": "..."}
_WORDS |= dict.fromkeys(["None", "null", "nan", "NaN"], "")


class TooDeep(Exception):
    """Lists are nested beyond `DEEPEST`."""


def as_text(cell: Any, depth: int = 0) -> Spelled:
    """A cell as text, or a list as a tuple of texts. A missing value is empty."""
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell.strip())
    if isinstance(cell, np.ndarray | np.generic):
        return as_text(cell.tolist(), depth)
    if isinstance(cell, list | tuple | set | frozenset):
        if depth >= DEEPEST:
            raise TooDeep
        inner = [as_text(item, depth + 1) for item in cell]
        if _is_one_row_or_column(inner):
            return tuple(number for numbers in inner for number in numbers)
        items = list(map(str, inner))
        return tuple(items if isinstance(cell, list | tuple) else sorted(items))
    if isinstance(cell, bytes):
        return as_text(os.fsdecode(cell))
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    if cell is None or type(cell).__name__ == "NAType" or cell != cell:
        return ""
    try:
        return json.dumps(cell)
    except RecursionError:
        raise TooDeep from None
    except TypeError:
        return str(cell)


def _is_one_row_or_column(lists: list[Spelled]) -> bool:
    """Whether these are numbers in the shape (1, N), as scikit-learn's encoders give, or (N, 1)."""
    return all(
        isinstance(one, tuple) and (len(lists) == 1 or len(one) == 1) for one in lists
    ) and all(not item or as_number(item) is not None for one in lists for item in one)


def as_number(text: str) -> float | None:
    if text in ("true", "false"):
        return float(text == "true")
    return float(text) if _NUMBER.fullmatch(text) else None


def unprinted(text: str) -> Spelled:
    """The value that was printed as `text`: `['a' 'b']`, `(1, 2)`, `tensor(3)`. Else `text`."""
    if not text.endswith(("]", ")", "}")):
        return text
    inner = call[1] if (call := _CALL.fullmatch(text)) else text
    if call and (scalar := _item(inner)) is not None:
        return scalar
    brackets, body = inner[:1] + inner[-1:], inner[1:-1]
    if text == "set()":
        return ()
    if brackets not in ("[]", "()", "{}"):
        return text
    if brackets == "()" and body and "," not in body:  # Python prints one item as `(1,)`.
        return text
    items = [_item(item) for item in _ITEM.findall(body)]
    if None not in items and not _ITEM.sub("", body).replace(",", "").strip():
        return tuple(map(str, items))
    if brackets == "[]":
        if (rows := _ROW.findall(body)) and not _ROW.sub("", body).replace(",", "").strip():
            lists = list(map(unprinted, rows))
            if _is_one_row_or_column(lists):
                return as_text(lists)
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return as_text(_literal(inner))
    return text


def _item(text: str) -> str | None:
    """One number, word of Python or text in quotes. None for anything else."""
    if call := _CALL.fullmatch(text):
        text = call[1]
    if text in ("np.True_", "np.False_"):
        text = text[3:-1]
    if text in _WORDS:
        return _WORDS[text]
    if re.fullmatch(r"-?[0-9]+", text):
        return None if re.match("-?0.", text) else text  # Python pads no number with zeros.
    if _NUMBER.fullmatch(text):
        return str(as_text(float(text)))
    if re.fullmatch(_QUOTED, text):
        with suppress(ValueError, SyntaxError):
            return str(as_text(_literal(text) if "\\" in text else text[1:-1]))
    return None


def _literal(text: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of escapes that Python lacks.
        return ast.literal_eval(text)
