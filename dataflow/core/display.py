"""Short forms of arguments and rows, for `explain()` and for notebooks."""

from __future__ import annotations

import codecs
from collections.abc import Collection
from dataclasses import MISSING, fields
from typing import Any

from dataflow.errors import printable

_MOST_BYTES_SHOWN = 32


class _FileBytes(bytes):
    """Bytes that print as their length. Their copies and pickles are plain bytes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<{len(self):,} bytes>"

    def __reduce__(self) -> tuple[Any, ...]:
        # As pickle itself writes bytes, so that `torch.load(weights_only=True)` accepts it.
        return codecs.encode, (self.decode("latin1"), "latin1")


def with_short_repr(values: dict[str, Any]) -> dict[str, Any]:
    """A row or a batch for the user, which does not flood a notebook with the bytes of files."""
    return {name: _shorten(value) for name, value in values.items()}


def _shorten(value: Any) -> Any:
    if type(value) is list and value and type(value[0]) is bytes:
        return list(map(_shorten, value))
    return _FileBytes(value) if type(value) is bytes and len(value) > _MOST_BYTES_SHOWN else value


def describe_arguments(holder: Any, skip: Collection[str] = ()) -> str:
    """A dataclass's fields, as in a call, without those that are at their defaults."""
    shown = []
    for number, field in enumerate(f for f in fields(holder) if f.name not in skip and f.compare):
        text = _brief(getattr(holder, field.name), field.repr)
        if field.default is MISSING or text != _brief(field.default, field.repr):
            shown.append(f"{field.name}={text}" if number or field.default is not MISSING else text)
    return ", ".join(shown)


def _brief(value: object, may_show: bool) -> str:
    simple = str | int | float
    if value is None or (may_show and isinstance(value, simple)):
        return printable(repr(value))
    if (
        may_show
        and isinstance(value, list | tuple)
        and all(isinstance(v, simple) for v in value[:2])
    ):
        more = [f"... {len(value):,} in all"] if len(value) > 2 else []
        return f"[{', '.join([*(_brief(item, True) for item in value[:2]), *more])}]"
    return f"<{type(value).__name__}>"
