"""Checks of users' arguments. Each returns the value in its standard form, or raises.

`what` is how the message names the argument: its owner if any, its name, and a note if any, as in
"seed", "Normalize's std" or "shuffle's window, in bytes,". The name becomes the error's `argument`.
"""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Collection

from dataflow.errors import ArgumentError, ArgumentTypeError, DataflowError


def _refuse(kind: type[DataflowError], what: str, rule: str) -> DataflowError:
    error = kind(f"{what} must {rule}")
    if label := re.fullmatch(r"(\w+'s? )?(\w+)(,.*)?", what):
        error.argument = label[2]
    return error


def _shown(value: int) -> str:
    """Python refuses to print a number of thousands of digits."""
    return str(value) if value.bit_length() <= 256 else f"a number of {value.bit_length():,} bits"


def whole_number(
    what: str, value: object, minimum: float = -math.inf, maximum: float = math.inf
) -> int:
    if isinstance(value, bool) or not isinstance(value, int | numbers.Integral):
        raise _refuse(ArgumentTypeError, what, f"be a whole number, not {value!r}")
    if int(value) < minimum:
        raise _refuse(ArgumentError, what, f"be at least {minimum}, not {_shown(int(value))}")
    if int(value) > maximum:
        raise _refuse(ArgumentError, what, f"be at most {maximum}, not {_shown(int(value))}")
    return int(value)


def number(what: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise _refuse(ArgumentTypeError, what, f"be a number, not {value!r}")
    try:
        result = float(value)
    except OverflowError:
        raise _refuse(ArgumentError, what, "be between -1e308 and 1e308") from None
    if not math.isfinite(result):
        raise _refuse(ArgumentError, what, f"be finite, not {value}")
    if not low <= result <= high:
        allowed = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise _refuse(ArgumentError, what, f"be {allowed}, not {value}")
    return result


def positive(what: str, value: object) -> float:
    result = number(what, value)
    if result <= 0:
        raise _refuse(ArgumentError, what, f"be above 0, not {value}")
    return result


def flag(what: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise _refuse(ArgumentTypeError, what, f"be True or False, not {value!r}")
    return value


def one_of(what: str, value: object, options: Collection[str]) -> str:
    if isinstance(value, str) and value in options:
        return value
    error = ArgumentError if isinstance(value, str) else ArgumentTypeError
    raise _refuse(error, what, f"be one of {', '.join(map(repr, options))}, not {value!r}")


def name(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise _refuse(ArgumentTypeError, what, f"name a column, not {value!r}")
    return value


def names(what: str, value: object) -> tuple[str, ...]:
    """One column name, or a list of distinct ones."""
    listed = [value] if isinstance(value, str) else value
    if not isinstance(listed, list | tuple) or not all(isinstance(one, str) for one in listed):
        raise _refuse(ArgumentTypeError, what, f"be a name or a list of names, not {value!r}")
    if not listed or len(set(listed)) < len(listed):
        raise _refuse(ArgumentError, what, f"name at least one column, each once, not {value!r}")
    return tuple(listed)
