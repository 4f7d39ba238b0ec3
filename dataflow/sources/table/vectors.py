"""Tells vectors, which hold a value for each class, from lists of classes."""

from __future__ import annotations

from collections import Counter

import numpy as np

from dataflow.core.arrays import Array
from dataflow.sources.common.cell_words import is_missing, plain_numbers
from dataflow.sources.table.distinct import Distinct
from dataflow.sources.table.spellings import Spelled, as_number


def vector_width(distinct: Distinct) -> int | None:
    """The cells' length, if they all have one and may be vectors."""
    lengths = set(map(len, distinct.places())) if _values(distinct) else set()
    return lengths.pop() if len(lengths) == 1 and min(lengths) > 1 else None


def as_vectors(distinct: Distinct, separated: bool) -> Array | None:
    """The cells as the rows of an array, if they hold a value for each class, and not classes.

    Such values lie from -1 to 1, or are NaN. Beside `[1]`, though, `[0, 1]` lists two classes.
    `separated` says that a separator split the cells.
    """
    if not (numbers := _values(distinct)):
        return None
    places, sets = distinct.places(), distinct.sets()
    lengths = Counter(map(len, places))
    usual = max(lengths, key=lambda length: (length > 0, lengths[length]))
    if max(lengths) < 2:
        return None
    repeats = any(len(set(one)) < len(one) for one in sets)
    gaps = {item for item, number in numbers.items() if number != number}
    gap = next((n for n, one in enumerate(places) if not gaps.isdisjoint(one)), -1)
    if len(lengths) > 1:
        if usual > 2 and repeats:
            odd = next(number for number, one in enumerate(places) if len(one) != usual)
            raise distinct.error(
                odd,
                f"the label has {len(places[odd])} numbers, and others are vectors of {usual}",
                "write a number for each class in every row",
            )
        if ["0", "1"] in sets and ["1", "0"] in sets:
            _warn_of_lists(distinct, sets.index(["1", "0"]))
        return None
    if not repeats and plain_numbers(distinct.names()) is not None:
        ends_in_gaps = all(list(p[: len(s)]) == s for p, s in zip(places, sets, strict=True))
        padded = gap >= 0 and ends_in_gaps and "-1" not in numbers
        # Lists that all have the same classes would tell a model nothing.
        if separated or (padded and len(set(map(frozenset, sets))) > 1):
            _warn_of_lists(distinct, 0)
            return None
    if gap >= 0:
        distinct.warn_at(
            gap,
            "the label is a vector with a missing value, which is NaN in `label`. Fill it in, or "
            "leave such places out of the loss.",
        )
    return np.array([[numbers[item] for item in one] for one in places], np.float32)


def without_padding(distinct: Distinct) -> list[Spelled]:
    """The cells, less the -1 that fills lists of numbers up to one length."""
    numbers = plain_numbers(distinct.names()) if distinct.several else None
    if not numbers or -1 not in numbers.values():
        return distinct.cells
    places = distinct.places()
    kept = [tuple(item for item in one if numbers.get(item, -1) >= 0) for one in places]
    at_ends = all(one[: len(start)] == start for one, start in zip(places, kept, strict=True))
    return [*kept] if at_ends and len({*map(len, places)} - {0}) == 1 else distinct.cells


def _values(distinct: Distinct) -> dict[str, float]:
    """The value of each item, if all can be those of a vector."""
    values = {"": np.nan}
    for name in distinct.names() if distinct.several else ():
        number = np.nan if is_missing(name) else as_number(name)
        if number is None or abs(number) > 1:
            return {}
        values[name] = number
    return {} if np.isnan([*values.values()]).all() else values


def _warn_of_lists(distinct: Distinct, number: int) -> None:
    distinct.warn_at(
        number,
        "the label is read as a list of classes. If it is a vector, with a value for each class, "
        "write every label in full and in brackets, as in [0, 1].",
    )
