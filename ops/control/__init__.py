"""The bases of ops that run other ops, `Compose`, and `as_op`, which makes an op of anything."""

from __future__ import annotations

import bisect
import itertools
import sys
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

from dataflow.core.rng import Rng
from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec, Spec
from dataflow.errors import ArgumentError, ArgumentTypeError, OpError
from dataflow.ops import fusion
from dataflow.ops.arguments import between, checked, checked_op, several
from dataflow.ops.base import (
    Op,
    OpInput,
    OpLike,
    RowFunction,
    Translatable,
    infer,
    input_after_all,
    with_inputs,
)
from dataflow.ops.decode import after_decoding, bind_image_op, decoding_first
from dataflow.ops.engine.bulk import BulkWindows
from dataflow.ops.engine.image_with_targets import ImageWithTargets
from dataflow.ops.engine.lazy_image import tag_failing_op
from dataflow.ops.function import Function

# Their transforms cannot be called as plain functions: some return an array untouched.
_LIBRARIES = ("torchvision.", "albumentations.")


def as_op(thing: Any) -> Op:
    """The op for what a user gave as one: an op, a list of them, a transform or a function."""
    if isinstance(thing, Op):
        return thing
    if isinstance(thing, list | tuple):
        return Compose(thing)
    if isinstance(thing, type) and issubclass(thing, Op):
        raise ArgumentTypeError(
            f"{thing.__name__} is a class, not an op", f"write {thing.__name__}(...)"
        )
    if not callable(thing):
        raise ArgumentTypeError(f"an op must be one of dataflow.ops or a callable, not {thing!r}")
    if any(c.__module__.startswith(_LIBRARIES) for c in type(thing).__mro__):
        from dataflow.ops.foreign.translate import translate

        found = translate([thing])
        return found[0] if len(found) == 1 else as_op(found)
    return Function(thing)


def as_ops(given: Any, earlier: Sequence[Op] = (), batched: bool = False) -> tuple[Op, ...]:
    """The ops for all that a map is to run. `earlier` are those of the maps before it."""
    listed = given if isinstance(given, list | tuple) else [given]
    if any(name in sys.modules for name in ("torchvision", "albumentations", "transformers")):
        from dataflow.ops.foreign.translate import translate_map

        listed = translate_map(listed, earlier, batched)
    return tuple(map(as_op, listed))


def check_ops(what: str, value: Any) -> tuple[Op, ...]:
    if not isinstance(value, list | tuple):
        raise ArgumentTypeError(f"{what} must be a list of ops, not {value!r}")
    if not value:
        raise ArgumentError(f"{what} must hold at least one op")
    return tuple(map(as_op, value))


@dataclass(frozen=True)
class NoOp(Op):
    """Return the input unchanged. It is useful as one choice of an `Either`.

    Example:
        >>> ops.NoOp()(np.array([[1, 2], [3, 4]])).tolist()
        [[1, 2], [3, 4]]
    """

    _fusion_kind = fusion.CROP._replace(affine=True, recordable=lambda given: bool(given.columns))

    def _infer_row(self, op_input: OpInput) -> RowSpec:
        return op_input.spec

    def _bind(self, op_input: OpInput) -> RowFunction:
        return lambda row: None

    def _record(self, annotated: ImageWithTargets, draw_id: int) -> None:
        pass

    def _plan_bulk(self, bulk: BulkWindows, draw_id: int) -> bool:
        return True


class Container(Op):
    """An op that only runs its `_parts`. It has the modes that they all have."""

    _runs_all = True  # Otherwise one part runs for each sample.

    @cached_property
    def _numbered_parts(self) -> tuple[tuple[Op, int], ...]:
        """Each part, with the number of draw ids that the parts before it take."""
        offsets = itertools.accumulate((part._draw_count for part in self._parts), initial=0)
        return tuple(zip(self._parts, offsets, strict=False))

    @abstractmethod
    def _with_inputs(self, op_input: OpInput) -> Iterable[tuple[Op, OpInput]]:
        """Each part, with what reaches it."""

    def _is_recordable(self, op_input: OpInput) -> bool:
        return all(part._fusion.recordable(given) for part, given in self._with_inputs(op_input))

    def _bind_parts(self, op_input: OpInput) -> list[tuple[str, RowFunction]]:
        return [(part.name, part._bind(given)) for part, given in self._with_inputs(op_input)]

    @property
    def _fusion(self) -> fusion.Fusion:
        combined = fusion.combine((p._fusion for p in self._parts), sum if self._runs_all else max)
        return combined._replace(recordable=self._is_recordable)

    def describe(self) -> str:
        return f"{type(self).__name__}({', '.join(part.describe() for part in self._parts)})"


class Chain(Container):
    """Runs its parts one after the other."""

    def _with_inputs(self, op_input: OpInput) -> Iterable[tuple[Op, OpInput]]:
        return with_inputs(self._parts, op_input)

    @property
    def _wants_pixels(self) -> bool:
        return next((p._wants_pixels for p in self._parts if not isinstance(p, NoOp)), False)

    def _infer_row(self, op_input: OpInput) -> RowSpec:
        return input_after_all(self._parts, op_input).spec

    def _columns_after(self, op_input: OpInput) -> tuple[str, ...]:
        return input_after_all(self._parts, op_input).columns

    def _bind(self, op_input: OpInput) -> RowFunction:
        return partial(_run_in_turn, self._bind_parts(op_input))

    def _record(self, annotated: ImageWithTargets, draw_id: int) -> None:
        _record_all(self._numbered_parts, annotated, draw_id)

    def _plan_bulk(self, bulk: BulkWindows, draw_id: int) -> bool:
        return all(part._plan_bulk(bulk, draw_id + offset) for part, offset in self._numbered_parts)


def _record_all(
    numbered: Sequence[tuple[Op, int]], annotated: ImageWithTargets, draw_id: int
) -> None:
    for part, offset in numbered:
        try:
            part._record(annotated, draw_id + offset)
        except Exception as error:
            tag_failing_op(error, part.name)
            raise


def _run_in_turn(functions: Sequence[tuple[str, RowFunction]], row: Row) -> None:
    """Run the named functions on `row`, until one fails."""
    sinks, row.sinks = row.sinks, None  # Only the last op writes into the batch.
    for count, (name, run) in enumerate(functions, 1):
        if count == len(functions):
            row.sinks = sinks
        try:
            run(row)
        except Exception as error:
            row.fail(name, error)
        if row.error is not None:
            return


@checked_op
class Compose(Chain, Translatable):
    """Run ops one after the other. A list in a map means the same.

    Args:
        transforms: The ops or functions.

    Example:
        >>> ops.Compose([ops.Resize(16), ops.CenterCrop(8)])(np.zeros((30, 60, 3), np.uint8)).shape
        (8, 8, 3)
    """

    transforms: Sequence[OpLike] = checked(check_ops)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_parts", self.transforms)


class Choice(Container):
    """Draws one of its parts, which then makes its own draws."""

    _runs_all = False
    _edges: list[float]  # The cumulative probabilities of the parts.

    def _choose_from(self, parts: tuple[Op, ...], what: str, weights: Any) -> Any:
        """Set the parts and their probabilities. Returns the checked weights."""
        object.__setattr__(self, "_parts", parts)
        if weights is not None:
            weights = several(between(0), len(parts))(what, weights)
            if not any(weights):
                raise ArgumentError(f"{what} must not all be zero")
        relative = [weight / max(weights) for weight in weights] if weights else [1.0] * len(parts)
        sums = list(itertools.accumulate(relative))
        object.__setattr__(self, "_edges", [total / sums[-1] for total in sums])
        return weights

    def _choose(self, rng: Rng) -> Sequence[int]:
        """The numbers of the parts that run for one draw, in order."""
        return (bisect.bisect_right(self._edges, rng.random()),)

    @property
    def _draw_count(self) -> int:
        return 1 + super()._draw_count

    @property
    def _wants_pixels(self) -> bool:
        return any(part._wants_pixels for part in self._parts)

    def _with_inputs(self, op_input: OpInput) -> list[tuple[Op, OpInput]]:
        op_input = after_decoding(op_input) if self._wants_pixels else op_input
        first = op_input.draw_id + 1  # The choice itself takes one id.
        return [(p, replace(op_input, draw_id=first + n)) for p, n in self._numbered_parts]

    def _infer_row(self, op_input: OpInput) -> RowSpec:
        return reduce(either_row, itertools.starmap(infer, self._with_inputs(op_input)))

    def _record(self, annotated: ImageWithTargets, draw_id: int) -> None:
        chosen = self._choose(Rng(annotated.key, draw_id))
        _record_all([self._numbered_parts[index] for index in chosen], annotated, draw_id + 1)

    def _bind(self, op_input: OpInput) -> RowFunction:
        if self._wants_pixels and self._is_recordable(op_input):
            return bind_image_op(self, op_input)
        functions = self._bind_parts(op_input)

        def run(row: Row) -> None:
            _run_in_turn([functions[i] for i in self._choose(Rng(row.key, op_input.draw_id))], row)

        return decoding_first(op_input, run) if self._wants_pixels else run


def either_row(one: RowSpec, other: RowSpec) -> RowSpec:
    """What is true of a row whichever of two ops made it."""
    if set(one) != set(other):
        raise OpError(f"its ops must give the same columns, but give {one} and {other}")
    return one.updated({name: _either_spec(one[name], other[name]) for name in one})


def _either_spec(one: Spec, other: Spec) -> Spec:
    """What is true of a column whichever of two ops made it."""
    if one == other:
        return one
    if one.format != other.format:
        raise OpError(
            f"its ops must give boxes of one format, but give {one.format} and {other.format}",
            "convert them before or after it",
        )
    layouts = {spec.layout or "HWC" for spec in (one, other) if spec.kind != "unknown"}
    if len({layout.removeprefix("N") for layout in layouts}) > 1:
        raise OpError(
            f"its ops must give one layout, but give {one} and {other}",
            "change the layout after it",
        )
    layout = one.layout or other.layout
    if layout in ("HWC", "NHWC") and one.layout != other.layout:
        layout = None
    shape = None
    if one.shape is not None and other.shape is not None and len(one.shape) == len(other.shape):
        shape = tuple(a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))
    return replace(
        one,
        dtype=one.dtype if str(one.dtype) == str(other.dtype) else None,
        shape=shape,
        layout=layout,
        kind=one.kind if one.kind == other.kind else "unknown",
        channels=one.channels if one.channels == other.channels else None,
        item=one.item and other.item and _either_spec(one.item, other.item),
    )
