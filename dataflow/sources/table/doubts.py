"""Warnings of labels that may be meant otherwise than they are read."""

from __future__ import annotations

import re
import unicodedata

from dataflow.errors import warn
from dataflow.sources.common.cell_words import LABEL, NEVER_A_NAME
from dataflow.sources.table.distinct import Distinct
from dataflow.sources.table.spellings import Spelled

_UNPADDED = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_PAIR = re.compile(r"\([-0-9.]+, *[-0-9.]+\)")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+(?:,[0-9]+)?")
_NESTED = re.compile(r"\[\s*\[.*|\('[-0-9.]+',.*", re.DOTALL)


def range_among(written: list[Spelled], split: list[Spelled]) -> str | None:
    """The first cell like `(25, 32)`, if all that read as lists are such pairs of numbers."""
    lists = [text for text, cell in zip(written, split, strict=True) if isinstance(cell, tuple)]
    pairs = [text for text in lists if isinstance(text, str) and _PAIR.fullmatch(text)]
    return pairs[0] if pairs and len(pairs) == len(lists) else None


def warn_of_doubtful_lists(distinct: Distinct, written: list[Spelled]) -> None:
    """Warns of lists that may each be one class. `written` has the cells before they were split."""
    if not distinct.several:
        return
    places = distinct.places()
    lengths = set(map(len, places))
    lists = [n for n, cell in enumerate(distinct.cells) if isinstance(cell, tuple)]
    printed = [
        n for n in lists if isinstance(text := written[n], str) and text.startswith(("(", "{"))
    ]
    if printed and len({len(places[n]) for n in printed}) == 1:
        distinct.warn_at(
            printed[0],
            f"the label {written[printed[0]]!r} is read as a list of classes. If it is one name, "
            "list such names as `classes`. If it is a list, list its items there.",
        )
    elif (
        lengths == {1} and len(lists) == len(places) and all(LABEL.fullmatch(p[0]) for p in places)
    ):
        distinct.warn_at(
            0,
            "every label is a list of one number, so `label` is a vector of zeros and ones. For "
            "the number itself, write it without brackets. For the vector, pass `classes`.",
        )


def warn_of_doubtful_names(distinct: Distinct, names: list[str]) -> None:
    """Warns of the first sign that numbering these names in sorted order is not what was meant."""
    silence = "If it is a class, list the classes as `classes`."
    known = set(names)
    if (commas := [n for n in names if "," in n]) and all(map(_DECIMAL_COMMA.fullmatch, names)):
        name = commas[0]
        advice = (
            "If the comma marks decimals, pass label=None and use the column itself. If it parts "
            "several labels, pass separator=','."
        )
        if all(re.search(",0+$", name) for name in commas):
            whole = name.partition(",")[0]
            advice = f"If it is the number {whole} with a decimal comma, write it as {whole}."
        return distinct.warn(
            name, f"the label {name!r} is a name, numbered in sorted order. {advice} {silence}"
        )
    if distinct.several and "-1" in known and all(map(LABEL.fullmatch, names)):
        return distinct.warn(
            "-1",
            "the label '-1' is counted as a class, so the others are renumbered. If it is padding, "
            f"remove it, or end the lists with it so that all have one length. {silence}",
        )
    for name in names:
        if name.lower() in NEVER_A_NAME or _NESTED.fullmatch(name):
            return distinct.warn(name, f"the label {name!r} is counted as a class. {silence}")
        for mark in ";|, ":
            parts = [part.strip() for part in name.split(mark)] if mark in name else []
            if parts and all(part in known or LABEL.fullmatch(part) for part in parts):
                return distinct.warn(
                    name,
                    f"the label {name!r} is counted as one class. If it is several, pass "
                    f"separator={mark!r}. {silence}",
                )
    others = [name for name in names if not LABEL.fullmatch(name)]
    if any("." in name for name in others) and all(map(_UNPADDED.fullmatch, names)):
        name = next(name for name in others if "." in name)
        return distinct.warn(
            name,
            f"the label {name!r} is counted as a class. For a regression target, pass label=None "
            f"and use the column itself. {silence}",
        )
    numbers = len(names) - len(others)
    if others and numbers and (numbers > 1 == len(others) or all(map(_UNPADDED.fullmatch, others))):
        return distinct.warn(
            others[0],
            f"the label {others[0]!r} is no number from -1 to 99999, so the labels that are such "
            f"numbers are renumbered too, in sorted order as text. {silence}",
        )
    return _warn_of_lookalikes(names)


def _warn_of_lookalikes(names: list[str]) -> None:
    first: dict[str, str] = {}
    for name in names:
        if len(name) < 2:  # In a dataset of letters, `a` and `A` really are two classes.
            continue
        plain = unicodedata.normalize("NFKC", name).casefold().removesuffix(".")
        if (other := first.setdefault(plain, name)) != name:
            warn(
                f"The labels {other!r} and {name!r} are counted as two classes. Spell them alike, "
                "or list the classes as `classes` if they do differ."
            )
            return
