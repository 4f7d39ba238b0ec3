"""Rows that can be shown in a notebook without flooding it with the bytes of files."""

from __future__ import annotations

from typing import Any

_MOST_BYTES_SHOWN = 32


class _RowWithBytes(dict[str, Any]):
    """A dict that prints long bytes as their length. Copies and pickles are plain dicts."""

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{name!r}: {_show(value)}" for name, value in self.items()) + "}"

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


def with_short_repr(values: dict[str, Any]) -> dict[str, Any]:
    """A row or batch for the user. It stays a plain dict unless it holds bytes, since libraries
    such as JAX look into plain dicts only."""
    return _RowWithBytes(values) if any(map(_holds_bytes, values.values())) else values


def _holds_bytes(value: object) -> bool:
    return any(map(_holds_bytes, value[:1])) if type(value) is list else type(value) is bytes


def _show(value: Any) -> str:
    if type(value) is list:
        return f"[{', '.join(map(_show, value))}]"
    long = type(value) is bytes and len(value) > _MOST_BYTES_SHOWN
    return f"<{len(value):,} bytes>" if long else repr(value)
