"""The ops that passes make: runs of ops that are pushed onto one picture and computed once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from dataflow.ops.base import BulkFunction, Op, OpInput, RowFunction, with_inputs
from dataflow.ops.control import Chain, Compose
from dataflow.ops.decode import Decode, bind_image_op
from dataflow.ops.engine.bulk import bind_bulk
from dataflow.ops.engine.image_with_targets import ImageWithTargets

Ops = tuple[Op, ...]


@dataclass(frozen=True)
class Fused(Chain):
    """Its parts in one step, with the bytes that they give one by one."""

    _parts: Ops

    @property
    def name(self) -> str:
        return "+".join(part.name for part in self._parts)

    @property
    def _decoder(self) -> Any:
        return self._parts[0]._decoder

    def _bind(self, op_input: OpInput) -> RowFunction:
        return bind_image_op(self, op_input)

    def _bind_bulk(self, op_input: OpInput) -> BulkFunction | None:
        name, *others = op_input.columns
        if others or op_input.spec.batched or op_input.scope or not op_input.images:
            return None
        plan = partial(self._plan_bulk, draw_id=op_input.draw_id)
        return bind_bulk(plan, name, op_input.spec[name])


@dataclass(frozen=True)
class MergedWarps(Fused):
    """Geometric ops whose interpolating steps become one sampling, where a sample's draws allow."""

    def describe(self) -> str:
        return f"{super().describe()} [inexact]"

    def _record(self, scene: ImageWithTargets, draw_id: int) -> None:
        pictures = scene.pictures()
        for picture in pictures:
            picture.history = []
        super()._record(scene, draw_id)
        for picture in pictures:
            picture.history = None


@dataclass(frozen=True)
class DecodeResize(Fused):
    """A `Decode` and the ops up to the first resize, which alone may ask for a reduced decode."""

    def _record(self, scene: ImageWithTargets, draw_id: int) -> None:
        decoder = self._decoder
        pictures = scene.images if decoder is not None and decoder.reduce else ()
        for picture in pictures:
            picture.reducible = True
        super()._record(scene, draw_id)
        for picture in pictures:
            picture.reducible = False


def _of_the_crop(argument: str) -> Any:
    return property(lambda self: getattr(self._parts[1], argument))


@dataclass(frozen=True)
class RandomCropDecodeResize(DecodeResize):
    """`Decode` and `RandomResizedCrop`: the window is drawn first, and only it is decoded."""

    size = _of_the_crop("size")
    scale = _of_the_crop("scale")
    ratio = _of_the_crop("ratio")
    interpolation = _of_the_crop("interpolation")
    max_attempts = _of_the_crop("max_attempts")
    antialias = _of_the_crop("antialias")

    @property
    def name(self) -> str:
        return type(self).__name__

    def describe(self) -> str:
        given = (part.describe()[len(part.name) + 1 : -1] for part in reversed(self._parts))
        return f"{self.name}({', '.join(filter(None, given))})"


def flattened(ops: Iterable[Op], kind: type[Op] = Compose) -> Ops:
    """`ops`, with each that is exactly of `kind` replaced by its parts."""
    groups = (flattened(op._parts, kind) if type(op) is kind else (op,) for op in ops)
    return tuple(op for group in groups for op in group)


def runs(ops: Ops, op_input: OpInput, belongs: Callable[[Op], bool]) -> list[Ops]:
    """`ops`, cut into the longest runs that can share a picture. Any other op is alone."""
    cut: list[Ops] = []
    extends = False
    for op, at in with_inputs(ops, op_input):
        # An op that wants no pixels, such as NoOp, joins a run but gives no reason to start one.
        joins = belongs(op) and (extends or op._wants_pixels) and op._fusion.recordable(at)
        if joins and extends:
            cut[-1] += (op,)
        else:
            cut.append((op,))
        extends = joins or (belongs(op) and op._decoder is not None)
    return cut


def fused(run: Ops) -> Op:
    return run[0] if len(run) == 1 else Fused(flattened(run, Fused))


def is_lazy(op: Op) -> bool:
    """Whether `op` gains from sharing a picture with its neighbours."""
    return op._fusion.lazy or isinstance(op, Decode | Fused)


def fuse(ops: Iterable[Op], op_input: OpInput) -> Ops:
    """`ops` with every exact fusion made, for an op that holds chains which passes do not see."""
    return tuple(map(fused, runs(flattened(ops), op_input, is_lazy)))
