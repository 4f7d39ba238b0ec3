"""The description of how an op fuses with its neighbours. The passes read nothing else."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from dataflow.core.geometry import Orientation


class Fusion(NamedTuple):
    """What an op is, as far as fusing goes. A class names one of the kinds below."""

    # Given the op's `OpInput`: whether its `_record` can run in place of its `_bind` there.
    recordable: Callable[[Any], bool] = lambda op_input: False
    lazy: bool = False  # It needs no full-size array of its own.
    view: Literal["sliced", "reversed", "transposed"] | None = None  # If it copies nothing.
    geometric: bool = False  # It is a matrix and a window on the result.
    affine: bool = False  # It is a matrix alone.
    interpolations: int = 0  # How many times it may sample the image between pixels.
    merges: bool = False  # Its matrix may be multiplied with its neighbours', which is inexact.
    sampling: Mapping[str, Any] = {}  # The arguments that a warp must share to merge with it.
    orientation: Orientation | None = None  # The flip or quarter turn that it is for every image.

    @property
    def modes(self) -> set[str]:
        """The description in the words of the manual."""
        holds = {
            "eager": True,
            "lazy": self.lazy,
            "view": self.view == "sliced",
            "stepview": self.view in ("sliced", "reversed"),
            "permute": self.view == "transposed",
            "affine": self.affine,
            "affineview": self.geometric,
            "affinemap": self.geometric,
        }
        return {mode for mode in holds if holds[mode]}


def combine(parts: Iterable[Fusion], total: Callable[[Iterable[int]], int]) -> Fusion:
    """What is true of all `parts`. `total` is `sum` if they all run, and `max` if one does."""
    parts = list(parts)
    views = {part.view for part in parts}
    if views == {"sliced", "reversed"}:
        views = {"reversed"}
    return Fusion(
        lazy=all(part.lazy for part in parts),
        view=views.pop() if len(views) == 1 else None,
        geometric=all(part.geometric for part in parts),
        affine=all(part.affine for part in parts),
        interpolations=total(part.interpolations for part in parts),
        merges=all(part.merges for part in parts),
    )


EAGER = Fusion(recordable=lambda op_input: True)
LAZY = EAGER._replace(lazy=True)
PAD = LAZY._replace(geometric=True, merges=True)
CROP = PAD._replace(view="sliced")
FLIP = PAD._replace(affine=True, view="reversed")
QUARTER_TURN = PAD._replace(affine=True, view="transposed")
RESIZE = PAD._replace(interpolations=1)
WARP = RESIZE._replace(affine=True)
TRANSPOSE = Fusion(lazy=True, view="transposed")
