"""An object's keypoints, and which of them a flip swaps."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from dataflow.core.arrays import Array
from dataflow.errors import warn

MOST_POINTS = 1 << 16
_WORDS = (
    *(("left", "right"), ("lft", "rgt"), ("link", "recht"), ("gauche", "droite")),
    *(("gauche", "droit"), ("izquierd", "derech"), ("sinistr", "destr"), ("左", "右")),
)
_LETTERS = (("l", "r"), ("lt", "rt"))
_PART = re.compile(
    "|[a-z]|[fbhmtr]{2}|(?:up(?:per)?|low(?:er)?|big|small|front|back|fore|hind|rear|top|bottom)?"
    "(?:eye|ear|brow|pupil|cheek|mouth|lip|nos|jaw|sho|shld|clav|collar|arm|elb|wri|hand|palm|thumb"
    "|index|finger|pinky|hip|thi|leg|kne|shin|calf|ank|heel|foot|toe|paw|hoof|wing|fin|horn|antenna"
    "|wheel|front|back|rear|top|bottom)[a-z]*"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_STATE_THEM = "State the pairs with .roles()."


def read_points(written: Any, named: int) -> Array:
    """Rows of x, y and visibility. `named` is how many points the object's category has."""
    numbers = np.array(written, np.float32).ravel()
    if len(numbers) > 3 * MOST_POINTS:
        raise ValueError(f"it has more than {MOST_POINTS:,} keypoints")
    if len(numbers) == 2 * named and (named % 3 or not np.isin(numbers[2::3], (0, 1, 2)).all()):
        places = numbers.reshape(-1, 2)
        return np.column_stack([places, places.any(axis=1)])
    if len(numbers) % 3:
        raise ValueError(f"its keypoints are {len(numbers)} numbers, not x, y and visibility each")
    return numbers.reshape(-1, 3)


def swapped_pairs(file: str, skeletons: Collection[tuple[Any, ...]]) -> list[tuple[int, int]]:
    """The pairs that hold for all categories. It warns where a flip may miss some."""
    named = {tuple(map(str, names)) for names in skeletons}
    if all(name.isdigit() for names in named for name in names):
        warn(
            f"{file} does not name its keypoints, so a flip will not swap left and right ones. "
            + _STATE_THEM
        )
        return []
    found = {tuple(_mirrored(names)) for names in named}
    if len(found) > 1:
        warn(
            f"The categories of {file} have different keypoints, so a flip will not "
            f"swap left and right ones. {_STATE_THEM}"
        )
        return []
    pairs = list(found.pop())
    paired = {point for pair in pairs for point in pair}
    single = [name for point, name in enumerate(min(named)) if point not in paired]
    sided, right = ([n for n in single if {s, s[0]} & set(_words(n))] for s in ("left", "right"))
    spelled = {"".join(_words(name)) for name in single}
    guessed = [n for n in single if not spelled.isdisjoint(_on_the_right(_words(n), guess=True))]
    if guessed:
        warn(
            f"{file} has keypoints that may be left and right ones, such as {guessed[0]!r}, but "
            f"their names do not show it, so a flip will not swap them. {_STATE_THEM}"
        )
    elif sided and right:  # One side alone may be no side at all, as in the vertebra L1.
        warn(
            f"{file} has keypoints of one side whose other side is not found, such as "
            f"{sided[0]!r}, so a flip will not swap them. {_STATE_THEM}"
        )
    return pairs


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _mirrored(names: tuple[str, ...]) -> list[tuple[int, int]]:
    """The pairs of points whose names differ only in their side."""
    free: dict[str, list[int]] = {}
    for point, name in enumerate(names):
        free.setdefault("".join(_words(name)), []).append(point)
    pairs, taken = [], set()
    for point, name in enumerate(names):
        others = (other for right in _on_the_right(_words(name)) for other in free.get(right, ()))
        other = next((n for n in others if n != point and n not in taken), None)
        if other is not None and point not in taken:
            pairs.append((point, other))
            taken |= {point, other}
    return pairs


def _on_the_right(words: list[str], guess: bool = False) -> Iterator[str]:
    """What the name would be on the right, for each way in which it may say left.

    An `l` that is joined to a word counts only beside a part of the body, unless `guess` is set.
    """
    whole = "".join(words)
    yield from (whole.replace(left, right) for left, right in _WORDS if left in whole)
    for n, word in enumerate(words):  # As in l_eye, LEye, leye, eye.L and FL_paw.
        before, after = "".join(words[:n]), "".join(words[n + 1 :])
        for left, right in _LETTERS:
            start, end = word.removesuffix(left), word.removeprefix(left)
            if end != word and (guess or _PART.fullmatch(end)):
                yield f"{before}{right}{end}{after}"
            if start != word and (guess or _PART.fullmatch(start)):
                yield f"{before}{start}{right}{after}"
