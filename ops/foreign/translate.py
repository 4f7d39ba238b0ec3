"""Finds torchvision's and Albumentations' transforms among a map's ops, and makes ops of them.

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
from dataflow.ops.foreign.albumentations.op import Albumentations
from dataflow.ops.foreign.equivalents import inherits_from, insert_barriers, torchvision_name
from dataflow.ops.foreign.wrapped import WrappedTransform

# How far an object's attributes are searched for transforms. It may hold a whole dataset.
_DEEPEST, _WIDEST = 4, 64


def translate(
    transforms: Sequence[Any], earlier: Sequence[Op] = (), batched: bool = False
) -> list[Op]:
    """`transforms` as ops. `earlier` are the ops of the maps before; `batched`, after `.batch`."""
    result: list[Op] = []
    for is_vision, group in itertools.groupby(_flatten(transforms), key=lambda pair: pair[1]):
        items = [item for item, _ in group]
        if is_vision:
            result += torchvision.translate(items, _channels_first([*earlier, *result]), batched)
        else:
            items = [Albumentations(i) if _from(i, "albumentations") else i for i in items]
            result += ops.Compose(items)._parts  # It checks them, and wraps lists and functions.
    return insert_barriers(result, earlier) or [ops.NoOp() for _ in transforms[:1]]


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


def _flatten(transforms: Iterable[Any], inside: bool = False) -> Iterator[tuple[Any, bool]]:
    """Each transform, and whether it is torchvision's, as any function in its `Compose` is."""
    for transform in transforms:
        if isinstance(transform, list | tuple) and transform:
            nested = list(_flatten(transform, inside))
            yield from nested if any(mark for _, mark in nested) else [(transform, False)]
        elif (members := _members(transform)) is not None:
            yield from _flatten(members, inside=True)
        else:
            theirs = not isinstance(transform, Op) and (inside or _is_torchvisions(transform))
            yield transform, theirs


def _is_torchvisions(transform: Any) -> bool:
    """A transform, one of its functions, or a user's object that hands an image to transforms."""
    module = getattr(getattr(transform, "func", transform), "__module__", None) or ""
    if _from(transform, "torchvision") or module.startswith("torchvision.transforms."):
        return True
    if inspect.isroutine(transform) or isinstance(transform, type) or not callable(transform):
        return False
    return _holds_transforms(transform, _DEEPEST) and _takes_one_image(transform)


def _holds_transforms(thing: Any, depth: int) -> bool:
    if inherits_from(thing, "torchvision.transforms."):
        return True
    parts = getattr(thing, "__dict__", ()) if callable(thing) else thing
    parts = parts.values() if isinstance(parts, dict) else parts
    if not depth or not isinstance(parts, list | tuple | ValuesView):
        return False
    return any(_holds_transforms(part, depth - 1) for part in itertools.islice(parts, _WIDEST))


def _takes_one_image(transform: Any) -> bool:
    """False for a callable that takes several columns or `rng`: that one expects arrays."""
    try:
        signature = inspect.signature(getattr(transform, "forward", transform))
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
