"""Checks of users' arguments. `what` names the argument, as in "batch's n"."""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection

from dataflow.errors import ArgumentError, ArgumentTypeError


def whole_number(what: str, value: object, minimum: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int | numbers.Integral):
        raise ArgumentTypeError(f"{what} must be a whole number, not {value!r}")
    if minimum is not None and int(value) < minimum:
        raise ArgumentError(f"{what} must be at least {minimum}, not {value}")
    return int(value)


def number(what: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ArgumentTypeError(f"{what} must be a number, not {value!r}")
    result = float(value)
    if not math.isfinite(result):
        raise ArgumentError(f"{what} must be finite, not {value}")
    if not low <= result <= high:
        allowed = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise ArgumentError(f"{what} must be {allowed}, not {value}")
    return result


def positive(what: str, value: object) -> float:
    result = number(what, value)
    if result <= 0:
        raise ArgumentError(f"{what} must be above 0, not {value}")
    return result


def flag(what: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ArgumentTypeError(f"{what} must be True or False, not {value!r}")
    return value


def one_of(what: str, value: object, options: Collection[str]) -> str:
    if isinstance(value, str) and value in options:
        return value
    error = ArgumentError if isinstance(value, str) else ArgumentTypeError
    raise error(f"{what} must be one of {', '.join(map(repr, options))}, not {value!r}")


def names(what: str, value: object) -> tuple[str, ...]:
    """One column name, or a list of distinct ones."""
    listed = [value] if isinstance(value, str) else value
    if not isinstance(listed, list | tuple) or not all(isinstance(name, str) for name in listed):
        raise ArgumentTypeError(f"{what} must be a name or a list of names, not {value!r}")
    if not listed or len(set(listed)) < len(listed):
        raise ArgumentError(f"{what} must name at least one column, each once, not {value!r}")
    return tuple(listed)
