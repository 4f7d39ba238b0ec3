"""The ops that passes make: runs of ops that are recorded on one lazy image and computed once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from dataflow.kernels.decode.encoded import CHANNELS
from dataflow.ops.base import Bulk, Op, OpInput, RowFunction, with_inputs
from dataflow.ops.control import Chain, Compose
from dataflow.ops.decode import Decode, bind_image_op
from dataflow.ops.engine.bulk import bind_bulk
from dataflow.ops.engine.image_with_targets import ImageWithTargets

Ops = tuple[Op, ...]


@dataclass(frozen=True)
class Fused(Chain):
    """Runs its parts as one op, with the bytes that they give one by one."""

    _parts: Ops

    @property
    def name(self) -> str:
        return "+".join(part.name for part in self._parts)

    @property
    def _decoder(self) -> Any:
        return self._parts[0]._decoder

    def _bind(self, op_input: OpInput) -> RowFunction:
        return bind_image_op(self, op_input)

    def _bind_bulk(self, op_input: OpInput) -> Bulk | None:
        name, *others = op_input.columns
        if others or op_input.spec.batched or op_input.scope or not op_input.images:
            return None
        plan = partial(self._plan_bulk, draw_id=op_input.draw_id)
        decoder = self._decoder or Decode()
        channels = CHANNELS.get(decoder.mode, 3)
        return bind_bulk(plan, name, op_input.spec[name], decoder.open, channels)


class MergedWarps(Fused):
    """Geometric ops that interpolate once between them, where a sample's draws allow."""

    def describe(self) -> str:
        return f"{super().describe()} [inexact]"

    def _record(self, annotated: ImageWithTargets, draw_id: int) -> None:
        images = annotated.images_and_masks()
        for image in images:
            image.history = []
        super()._record(annotated, draw_id)
        for image in images:
            image.history = None


class DecodeResize(Fused):
    """A `Decode` and the ops up to the first resize, which picks a reduced decode's scale."""

    def _record(self, annotated: ImageWithTargets, draw_id: int) -> None:
        decoder = self._decoder
        images = annotated.images if decoder is not None and decoder.reduce else ()
        for image in images:
            image.reducible = True
        super()._record(annotated, draw_id)
        for image in images:
            image.reducible = False


def _of_the_crop(argument: str) -> Any:
    return property(lambda self: getattr(self._parts[1], argument))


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


def flatten(ops: Iterable[Op], kind: type[Op] = Compose) -> Ops:
    """`ops`, with each that is exactly of `kind` replaced by its parts."""
    groups = (flatten(op._parts, kind) if type(op) is kind else (op,) for op in ops)
    return tuple(op for group in groups for op in group)


def split_runs(ops: Ops, op_input: OpInput, belongs: Callable[[Op], bool]) -> list[Ops]:
    """`ops`, cut into the longest runs that can share a lazy image. Any other op is alone."""
    cut: list[Ops] = []
    extends = False
    for op, given in with_inputs(ops, op_input):
        # An op that wants no pixels, such as NoOp, joins a run but gives no reason to start one.
        joins = belongs(op) and (extends or op._wants_pixels) and op._fusion.recordable(given)
        if joins and extends:
            cut[-1] += (op,)
        else:
            cut.append((op,))
        extends = joins or (belongs(op) and op._decoder is not None)
    return cut


def fuse_run(run: Ops) -> Op:
    return run[0] if len(run) == 1 else Fused(flatten(run, Fused))


def is_lazy(op: Op) -> bool:
    """Whether `op` gains from sharing a lazy image with its neighbours."""
    return op._fusion.lazy or isinstance(op, Decode | Fused)


def fuse(ops: Iterable[Op], op_input: OpInput) -> Ops:
    """`ops` with every exact fusion made. For `Views`, whose chains the passes do not see."""
    return tuple(map(fuse_run, split_runs(flatten(ops), op_input, is_lazy)))
