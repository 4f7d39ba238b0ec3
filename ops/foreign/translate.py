"""Finds torchvision's and Albumentations' transforms among a map's steps, and makes ops of them.

Neither library is imported here: their objects are known by the modules of their classes.
"""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterable, Iterator, Sequence, ValuesView
from typing import Any

from dataflow import ops
from dataflow.errors import ArgumentTypeError
from dataflow.ops.arrays.layout import LayoutOp
from dataflow.ops.base import Op
from dataflow.ops.foreign import torchvision
from dataflow.ops.foreign.equivalents import kept_exact, torchvision_name
from dataflow.ops.foreign.wrapped import Albumentations, WrappedTransform

# How far an object's attributes are searched for transforms. It may hold a whole dataset.
_DEEPEST, _WIDEST = 4, 64


def translate(steps: Sequence[Any], earlier: Sequence[Op] = (), batched: bool = False) -> list[Op]:
    """`steps` as ops. `earlier` are the ops of the maps before, and `batched` rows are batches."""
    result: list[Op] = []
    for is_vision, group in itertools.groupby(_flattened(steps), key=lambda pair: pair[1]):
        items = [item for item, _ in group]
        if is_vision:
            result += torchvision.translate(items, _channels_first([*earlier, *result]), batched)
        else:
            items = [Albumentations(i) if _from(i, "albumentations") else i for i in items]
            result += ops.Compose(items)._parts  # It checks them, and wraps lists and functions.
    return kept_exact(result, earlier) or [ops.NoOp() for _ in steps[:1]]


def _from(thing: object, package: str) -> bool:
    """Whether `thing` is an instance of one of the package's classes, or of a user's subclass."""
    kind = thing if isinstance(thing, type) else type(thing)
    found = any(base.__module__.partition(".")[0] == package for base in kind.__mro__)
    if found and kind is thing:
        raise ArgumentTypeError(
            f"{kind.__name__} is a class, not a transform", f"write {kind.__name__}(...)"
        )
    return found and callable(thing)


def _members(thing: Any) -> Iterable[Any] | None:
    """What a plain sequence of torchvision's transforms holds."""
    if torchvision_name(thing) == "Compose":
        return list(thing.transforms)
    if type(thing).__name__ == "Sequential" and _from(thing, "torch"):
        return list(thing) if any(_from(part, "torchvision") for part in thing.modules()) else None
    return None


def _flattened(steps: Iterable[Any], inside: bool = False) -> Iterator[tuple[Any, bool]]:
    """Each step, and whether it is torchvision's. A function in a `Compose` counts as that."""
    for step in steps:
        if isinstance(step, list | tuple) and step:
            nested = list(_flattened(step, inside))
            yield from nested if any(mark for _, mark in nested) else [(step, False)]
        elif (members := _members(step)) is not None:
            yield from _flattened(members, inside=True)
        else:
            yield step, not isinstance(step, Op) and (inside or _is_torchvisions(step))


def _is_torchvisions(step: Any) -> bool:
    """A transform, one of its functions, or a user's object that hands an image to transforms."""
    module = getattr(getattr(step, "func", step), "__module__", None) or ""
    if _from(step, "torchvision") or module.startswith("torchvision.transforms."):
        return True
    if inspect.isroutine(step) or isinstance(step, type) or not callable(step):
        return False
    return _holds_transforms(step, _DEEPEST) and _takes_one_image(step)


def _holds_transforms(thing: Any, depth: int) -> bool:
    if any(base.__module__.startswith("torchvision.transforms.") for base in type(thing).__mro__):
        return True
    parts = getattr(thing, "__dict__", ()) if callable(thing) else thing
    parts = parts.values() if isinstance(parts, dict) else parts
    if not depth or not isinstance(parts, list | tuple | ValuesView):
        return False
    return any(_holds_transforms(part, depth - 1) for part in itertools.islice(parts, _WIDEST))


def _takes_one_image(step: Any) -> bool:
    """One that takes several columns or our `rng` was written for us, and so for arrays."""
    try:
        signature = inspect.signature(getattr(step, "forward", step))
        signature.bind(None)
    except (TypeError, ValueError):
        return False
    return "rng" not in signature.parameters


def _channels_first(earlier: Sequence[Op]) -> bool:
    """Whether those ops leave the image as torchvision's tensors are laid out."""
    for op in reversed(earlier):
        if isinstance(op, LayoutOp):
            return op._conversion.target in ("CHW", "NCHW")
        if isinstance(op, WrappedTransform) and op.gives != "same":
            return op.gives == "CHW"
    return False
