"""Ops that draw whether other ops run, or in which order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dataflow.ops import arguments
from dataflow.ops.base import Op, Site, infer
from dataflow.ops.color_jitter import shuffled
from dataflow.ops.control import (
    Choice,
    Compose,
    Either,
    NoOp,
    OpLike,
    check_ops,
)
from dataflow.ops.decoding import decoded
from dataflow.rng import Rng


@dataclass(frozen=True)
class RandomApply(Choice):
    """With probability `p` run all of `transforms`, and otherwise none."""

    transforms: Sequence[OpLike]
    p: float = 0.5

    def __post_init__(self) -> None:
        arguments.settle(self, transforms=check_ops, p=arguments.probability)
        parts = (Compose(self.transforms), NoOp())
        self._choose_from(parts, "RandomApply's p", (self.p, 1 - self.p))

    def describe(self) -> str:
        return Op.describe(self)


@dataclass(frozen=True)
class RandomOrder(Choice):
    """Run all of `transforms`, in an order drawn uniformly."""

    transforms: Sequence[OpLike]

    def __post_init__(self) -> None:
        arguments.settle(self, transforms=check_ops)
        object.__setattr__(self, "parts", self.transforms)

    def chosen(self, rng: Rng) -> Sequence[int]:
        return shuffled(len(self.parts), rng)

    @property
    def interpolations(self) -> int:
        return sum(part.interpolations for part in self.parts)

    def _sites(self, site: Site) -> list[tuple[Op, Site]]:
        """They say only what is true after any number of the parts."""
        site = decoded(site) if self.wants_pixels else site
        while (row := infer(Either(*self.parts, NoOp()), site)) != site.row:
            site = replace(site, row=row)
        return super()._sites(site)
