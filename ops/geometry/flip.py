"""Flips and quarter turns. Each is a view of its input."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from dataflow.core.geometry import QUARTER_TURNS, Orientation, Size
from dataflow.core.rng import BulkRng, Rng
from dataflow.ops import arguments, fusion
from dataflow.ops.engine.bulk import BulkWindows
from dataflow.ops.engine.image_with_targets import ImageWithTargets
from dataflow.ops.image import GeometricOp, ImageSpec


@dataclass(frozen=True)
class OrientationOp(GeometricOp):
    """Applies the class's `_orientation` with probability `p`."""

    _fusion_kind = fusion.FLIP
    _orientation: ClassVar[Orientation]
    p: float = 1.0

    def __post_init__(self) -> None:
        arguments.validate_fields(self, p=arguments.probability)

    @cached_property
    def _draw_count(self) -> int:
        return int(0 < self.p < 1)

    def infer(self, spec: ImageSpec) -> ImageSpec:
        if spec.size is None or self.p == 0:
            return spec
        turned = self._orientation.output(spec.size)
        return replace(spec, size=turned if self.p == 1 or turned == spec.size else None)

    def draw(self, rng: Rng, size: Size) -> bool:
        return rng.random() < self.p

    def warp(self, size: Size, params: bool) -> Orientation:
        return self._orientation if params else Orientation()

    def _record_params(self, annotated: ImageWithTargets, params: bool) -> None:
        if params:
            annotated.move(self._orientation)

    def _plan_bulk(self, bulk: BulkWindows, draw_id: int) -> bool:
        if self._orientation.transpose:
            return False
        chosen = BulkRng(bulk.keys, draw_id).random() < self.p
        for axis in (0, 1):
            if self._orientation[axis]:
                bulk.flip(axis, chosen)
        return True

    @property
    def _fusion(self) -> fusion.Fusion:
        return self._fusion_kind._replace(orientation=self._orientation if self.p == 1 else None)


@dataclass(frozen=True)
class FlipX(OrientationOp):
    """Mirror left and right."""

    _orientation = Orientation(flip_x=True)


@dataclass(frozen=True)
class FlipY(OrientationOp):
    """Mirror top and bottom."""

    _orientation = Orientation(flip_y=True)


@dataclass(frozen=True)
class RandomHorizontalFlip(FlipX):
    """Mirror left and right, by default half of the time."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomVerticalFlip(FlipY):
    """Mirror top and bottom, by default half of the time."""

    p: float = 0.5


@dataclass(frozen=True)
class Rotate90(OrientationOp):
    """A quarter turn counter-clockwise."""

    _fusion_kind = fusion.QUARTER_TURN
    _orientation = QUARTER_TURNS[1]


@dataclass(frozen=True)
class Rotate180(OrientationOp):
    """A half turn."""

    _orientation = QUARTER_TURNS[2]


@dataclass(frozen=True)
class Rotate270(OrientationOp):
    """A quarter turn clockwise."""

    _fusion_kind = fusion.QUARTER_TURN
    _orientation = QUARTER_TURNS[3]
