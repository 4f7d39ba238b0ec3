"""Ops that draw which of their parts run, or in what order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dataflow.core.rng import Rng, shuffled
from dataflow.ops.arguments import checked, checked_op, probability
from dataflow.ops.base import Op, OpInput, OpLike, Translatable, infer
from dataflow.ops.control import Choice, Compose, NoOp, check_ops
from dataflow.ops.decode import after_decoding


@dataclass(frozen=True, init=False)
class Either(Choice):
    """Apply one of several ops, drawn for each image. They must agree on the layout.

    After `.batch`, an image op is still chosen for each image. Plain functions and ops on whole
    batches, such as `MixUp`, are chosen once for the batch.

    Args:
        *ops: The ops or functions to choose from.
        weights: The relative probability of each. None makes them equal.

    Example:
        >>> op = ops.Either(ops.FlipX(), ops.FlipY(), weights=[1, 0])
        >>> op(np.array([[1, 2], [3, 4]])).tolist()
        [[2, 1], [4, 3]]
    """

    ops: Sequence[OpLike]
    weights: tuple[float, ...] | None = None

    def __init__(self, *ops: OpLike, weights: Sequence[float] | None = None) -> None:
        parts = check_ops("Either's ops", ops)
        object.__setattr__(self, "ops", parts)
        object.__setattr__(self, "weights", self._choose_from(parts, "Either's weights", weights))


@dataclass(frozen=True)
class RandomChoice(Choice, Translatable):
    """Apply one of several ops, drawn for each image: torchvision's form of `Either`.

    Args:
        transforms: The ops or functions to choose from.
        p: The relative probability of each. None makes them equal.

    Example:
        >>> op = ops.RandomChoice([ops.FlipX(), ops.FlipY()], p=[0, 1])
        >>> op(np.array([[1, 2], [3, 4]])).tolist()
        [[3, 4], [1, 2]]
    """

    transforms: Sequence[OpLike]
    p: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        parts = check_ops("RandomChoice's transforms", self.transforms)
        object.__setattr__(self, "transforms", parts)
        object.__setattr__(self, "p", self._choose_from(parts, "RandomChoice's p", self.p))


@checked_op
class RandomApply(Choice, Translatable):
    """Run all of some ops, or none of them.

    Args:
        transforms: The ops or functions.
        p: The probability that they run.

    Example:
        >>> ops.RandomApply([ops.FlipX(), ops.FlipY()], p=1)(np.array([[1, 2], [3, 4]])).tolist()
        [[4, 3], [2, 1]]
    """

    transforms: Sequence[OpLike] = checked(check_ops)
    p: float = checked(probability, default=0.5)

    def __post_init__(self) -> None:
        parts = (Compose(self.transforms), NoOp())
        self._choose_from(parts, "RandomApply's p", (self.p, 1 - self.p))

    describe = Op.describe


@checked_op
class RandomOrder(Choice, Translatable):
    """Run all of some ops, in an order that is drawn uniformly.

    Args:
        transforms: The ops or functions.

    Example:
        >>> ops.RandomOrder([ops.FlipX(), ops.FlipY()])(np.array([[1, 2], [3, 4]])).tolist()
        [[4, 3], [2, 1]]
    """

    _runs_all = True
    transforms: Sequence[OpLike] = checked(check_ops)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_parts", self.transforms)

    def _choose(self, rng: Rng) -> Sequence[int]:
        return shuffled(len(self._parts), rng)

    def _with_inputs(self, op_input: OpInput) -> list[tuple[Op, OpInput]]:
        """Any parts may have run before a part, so its input says only what is always true."""
        op_input = after_decoding(op_input) if self._wants_pixels else op_input
        while (spec := infer(Either(*self._parts, NoOp()), op_input)) != op_input.spec:
            op_input = replace(op_input, spec=spec)
        return super()._with_inputs(op_input)
