"""The columns that lie on an image and move with it, by role."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from dataflow.errors import OpError
from dataflow.ops.picture import Picture
from dataflow.sample import Allocate
from dataflow.spec import RowSpec, Spec
from dataflow.warp import Bend, Move, Size, Stretch, Turn, Warp

Opener = Callable[[Any, Spec, bool], Picture]  # The value, its spec, and whether it is a mask.


class Target(ABC):
    """One column of one scene. `values` are the scene's columns, which `store` changes."""

    picture: Picture | None = None

    def __init__(self, name: str, spec: Spec, values: dict[str, Any], opener: Opener) -> None:
        self.name, self.spec, self.values = name, spec, values

    @classmethod
    def companions(cls, name: str, row: RowSpec) -> tuple[str, ...]:
        """The other columns that this one may change."""
        return ()

    @abstractmethod
    def move(self, move: Move, size: Size) -> None:
        """Follow the image, which has `size` before `move`."""

    @abstractmethod
    def store(self, allocate: Allocate | None) -> None:
        """Put the result into `values`."""


class Mask(Target):
    """Class numbers: sampled at the nearest pixel, and padded with a fill of their own."""

    picture: Picture

    def __init__(self, name: str, spec: Spec, values: dict[str, Any], opener: Opener) -> None:
        super().__init__(name, spec, values, opener)
        self.picture = opener(values[name], spec, True)

    def move(self, move: Move, size: Size) -> None:
        if self.picture.size != size:
            raise OpError(
                f"the mask {self.name!r} is {self.picture.size}, but its image is {size}",
                "correct the mask; if it was drawn without EXIF rotation, use Decode(exif=False)",
            )
        if isinstance(move, Stretch | Warp | Bend):
            move = move._replace(interpolation="nearest")
        if not isinstance(move, Turn | Bend):
            move = move._replace(fill=self.spec.fill)
        self.picture.move(move)

    def store(self, allocate: Allocate | None) -> None:
        self.values[self.name] = self.picture.finish(allocate)


TARGETS: dict[str, type[Target]] = {"mask": Mask}
