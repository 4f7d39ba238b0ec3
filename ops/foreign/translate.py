"""Finds other libraries' transforms among a map's ops, and makes ops of them.

None of the libraries is imported here: their objects are known by the modules of their classes.
"""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterable, Iterator, Sequence, ValuesView
from dataclasses import replace
from typing import Any, NamedTuple

from dataflow import ops
from dataflow.errors import ArgumentTypeError
from dataflow.ops.arrays.layout import LayoutOp
from dataflow.ops.base import Op
from dataflow.ops.foreign import closures, held, torchvision
from dataflow.ops.foreign.albumentations import op as albumentations
from dataflow.ops.foreign.as_it_is import Torchvision
from dataflow.ops.foreign.barriers import insert_barriers, kept_apart
from dataflow.ops.foreign.drop_in import original
from dataflow.ops.foreign.equivalents import STEP_MODULES, Form, members, step_name, unpack_preset
from dataflow.ops.foreign.forms import FormTracker
from dataflow.ops.foreign.libraries import hugging_face
from dataflow.ops.foreign.libraries.conversions import Identity
from dataflow.ops.foreign.recognition import inherits_from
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
            items = [op for item in items for op in _of_other_library(item, batched)]
            for op in ops.Compose(items)._parts:  # It checks them, and wraps lists and functions.
                if isinstance(op, ops.ByEpoch):
                    op = op._after([*earlier, *result], batched)
                result.append(op)
    return insert_barriers(result, earlier) or [ops.NoOp() for _ in transforms[:1]]


def translate_map(transforms: Sequence[Any], earlier: Sequence[Op], batched: bool) -> list[Op]:
    """`translate`, for all that one map runs: its first op may meet a file."""
    found = translate(transforms, earlier, batched)
    if found and type(first := found[0]) is Torchvision:
        found[0] = replace(first, opens_files=True)
    elif found == [ops.NoOp()] and not any(isinstance(t, Op) for t, _ in _flatten(transforms)):
        return [Identity()]
    return found


def given_pillow(transform: Any) -> Any:
    """What to map for a torch dataset's `transform`: a plain function gets a Pillow image."""
    if isinstance(transform, Op | list | tuple) or not callable(transform):
        return transform
    known = _from(transform, "albumentations") or hugging_face.is_processor(transform)
    if known or all(is_vision for _, is_vision in _flatten([transform])):
        return transform
    return Torchvision((transform,), "PIL", "any", opens_files=True)


class Whole(NamedTuple):
    """A transform in which nothing runs as it is."""

    ops: list[Op]
    form: Form  # Of the transform's result. The ops give (H, W, C) for "PIL", else (C, H, W).


def translate_whole(transform: Any) -> Whole | None:
    """The ops that give what `transform` gives for an RGB Pillow image, if they do all of it."""
    tracker = FormTracker("PIL")
    for item, is_vision in _flatten([transform]):
        for step in unpack_preset(item):
            if not (is_vision and tracker.is_valid(step, on_array=False)):
                return None
            if tracker.ops_for(step, converts_again=True) is None:
                return None
    found = translate_map([transform], (), False)
    if any(isinstance(op, WrappedTransform) for op in found) or not held.accepts(found, 3):
        return None
    return Whole(found, tracker.form)


def _of_other_library(item: Any, batched: bool) -> list[Any]:
    if _from(item, "albumentations"):
        return [albumentations.as_op(item)]
    if not hugging_face.is_processor(item):
        return [closures.as_op(item)]
    if (found := hugging_face.ops_for(item)) is None:
        return [Torchvision((hugging_face.PixelValues(item),), "PIL", "any")]
    return [*map(kept_apart, found), ops.ToLayout("NCHW" if batched else "CHW")]


def _from(thing: object, package: str) -> bool:
    """Whether `thing` is an instance of one of the package's classes, or of a user's subclass."""
    kind = thing if isinstance(thing, type) else type(thing)
    found = any(base.__module__.partition(".")[0] == package for base in kind.__mro__)
    if found and kind is thing:
        raise ArgumentTypeError(
            f"{kind.__name__} is a class, not a transform", f"write {kind.__name__}(...)"
        )
    return found and callable(thing)


def _flatten(transforms: Iterable[Any], inside: bool = False) -> Iterator[tuple[Any, bool]]:
    """Each transform, and whether it is torchvision's, as any function in its `Compose` is."""
    for transform in map(original, transforms):
        if isinstance(transform, list | tuple) and transform:
            nested = list(_flatten(transform, inside))
            yield from (
                nested
                if any(m or hugging_face.is_processor(t) for t, m in nested)
                else [(transform, False)]
            )
        elif (parts := members(transform)) is not None:
            yield from _flatten(parts, inside=True)
        elif hugging_face.is_processor(transform) and not inside:
            yield transform, False
        else:
            theirs = not isinstance(transform, Op) and (inside or _is_torchvisions(transform))
            yield transform, theirs


def _is_torchvisions(transform: Any) -> bool:
    """A transform, one of its functions, or a user's object that hands an image to transforms."""
    module = getattr(getattr(transform, "func", transform), "__module__", None) or ""
    if _from(transform, "torchvision") or module.startswith("torchvision.transforms."):
        return True
    if step_name(transform) or _is_image_step(transform):
        return True
    if inspect.isroutine(transform) or isinstance(transform, type) or not callable(transform):
        return False
    return _holds_transforms(transform, _DEEPEST) and _takes_one_image(transform)


def _is_image_step(transform: Any) -> bool:
    """One of timm's or open_clip's transforms, or a subclass, that takes one image."""
    return (
        inherits_from(transform, STEP_MODULES)
        and callable(transform)
        and _takes_one_image(transform)
    )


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
        if isinstance(op, ops.ByEpoch):  # Its lists agree on the layout.
            return _channels_first([*earlier[: earlier.index(op)], *op._parts[0]._parts])
        if isinstance(op, LayoutOp):
            return op._conversion.target in ("CHW", "NCHW")
        if isinstance(op, WrappedTransform) and op.gives != "same":
            return op.gives == "CHW"
    return False
