"""The words in a table or a class list that stand for a missing value or a numbered label."""

from __future__ import annotations

import re
from collections.abc import Collection

LABEL = re.compile(r"0|-1|[1-9][0-9]{0,4}")  # Longer numbers are ids, and so names.
_FLOAT_LABEL = re.compile(r"(?:0|-1|[1-9][0-9]{0,4})\.0+|-?[0-9]\.[0-9]+[eE]\+0[0-4]")

NEVER_A_NAME = frozenset({"nan", "<na>", "#n/a"})
MISSING = NEVER_A_NAME | {"na", "n/a", "null", "\\n"}  # In lower case.


def is_missing(name: str) -> bool:
    return name == "None" or name.lower() in MISSING  # `none` may well be a class.


def plain_numbers(names: Collection[str]) -> dict[str, int] | None:
    """The label that each name spells, if all do. pandas writes 7 as 7.0 beside an empty cell."""
    numbers = {}
    for name in names:
        if LABEL.fullmatch(name) or (_FLOAT_LABEL.fullmatch(name) and float(name).is_integer()):
            numbers[name] = int(float(name))
        elif is_missing(name):
            numbers[name] = -1
        else:
            return None
    if min(numbers.values(), default=0) < -1:
        return None
    return None if names and all(map(is_missing, names)) else numbers
