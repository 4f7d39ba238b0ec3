"""Ops that draw whether other ops run, or in which order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dataflow.ops import arguments
from dataflow.ops.base import Op, Site, Step, infer
from dataflow.ops.color_jitter import shuffled
from dataflow.ops.control import (
    Choice,
    Compose,
    Container,
    Either,
    NoOp,
    OpLike,
    check_ops,
    run_steps,
)
from dataflow.ops.decoding import decoded, decoding_first
from dataflow.ops.picture import blame
from dataflow.ops.scene import Scene, bind_scene
from dataflow.rng import Rng
from dataflow.sample import Sample
from dataflow.spec import RowSpec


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
class RandomOrder(Container):
    """Run all of `transforms`, in an order drawn uniformly."""

    transforms: Sequence[OpLike]

    def __post_init__(self) -> None:
        arguments.settle(self, transforms=check_ops)
        object.__setattr__(self, "parts", self.transforms)

    @property
    def draws(self) -> int:
        return 1 + super().draws

    @property
    def wants_pixels(self) -> bool:
        return any(part.wants_pixels for part in self.parts)

    def _anywhere(self, site: Site) -> Site:
        """A site that says only what is true after any number of the parts."""
        site = decoded(site) if self.wants_pixels else site
        while (row := infer(Either(*self.parts, NoOp()), site)) != site.row:
            site = replace(site, row=row)
        return site

    def _sites(self, site: Site) -> list[tuple[Op, Site]]:
        site = self._anywhere(site)
        first = site.draw_id + 1
        return [(part, replace(site, draw_id=first + offset)) for part, offset in self.numbered]

    def infer_row(self, site: Site) -> RowSpec:
        return infer(Either(*self.parts), self._anywhere(site))

    def joins(self, site: Site) -> bool:
        return all(part.joins(at) for part, at in self._sites(site))

    def push(self, scene: Scene, draw_id: int) -> None:
        for index in shuffled(len(self.parts), Rng(scene.key, draw_id)):
            part, offset = self.numbered[index]
            try:
                part.push(scene, draw_id + 1 + offset)
            except Exception as error:
                blame(error, part.name)
                raise

    def bind(self, site: Site) -> Step:
        if self.wants_pixels and self.joins(site):
            return bind_scene(self, site)
        steps = [(part.name, part.bind(at)) for part, at in self._sites(site)]

        def step(sample: Sample) -> None:
            order = shuffled(len(steps), Rng(sample.key, site.draw_id))
            run_steps([steps[index] for index in order], sample)

        return decoding_first(site, step) if self.wants_pixels else step
