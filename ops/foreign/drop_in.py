"""Fused callables that stand for other libraries' transforms inside a user's own code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from dataflow.core.arrays import Allocate
from dataflow.ops.foreign.albumentations import call as albumentations
from dataflow.ops.foreign.attributes import Swaps
from dataflow.ops.foreign.equivalents import members, step_name, unpack_preset
from dataflow.ops.foreign.libraries import hugging_face
from dataflow.ops.foreign.recognition import package_of
from dataflow.ops.foreign.replacement import Replacement, Snapshot
from dataflow.ops.foreign.stages import Stages, is_fusable

# A transform that is changed more often than this is left to run as it is.
_MOST_REBUILDS = 100


class InTurn:
    """Transforms that run one after the other, as in a `Compose` of no library's."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        self.transforms = list(transforms)

    def __call__(self, image: Any) -> Any:
        for transform in self.transforms:
            image = transform(image)
        return image


def _steps(transform: Any) -> list[Any]:
    parts = transform.transforms if type(transform) is InTurn else members(transform)
    if parts is None:
        return unpack_preset(transform)
    return [step for part in parts for step in _steps(original(part))]


def _staged(transform: Any) -> Replacement | None:
    if not (type(transform) is InTurn or members(transform) or step_name(transform)):
        return None
    steps = _steps(transform)
    as_they_are = list(map(_with_swaps_inside, steps))
    stages = Stages(steps, as_they_are)
    stages.watched = [transform]
    swaps_inside = any(call is not step for call, step in zip(as_they_are, steps, strict=True))
    return stages if swaps_inside or any(fused for fused, _ in stages.stretches()) else None


def _with_swaps_inside(step: Any) -> Any:
    """What calls `step` as it is, with drop-ins for the transforms that it holds."""
    # A step that is fused for some images is left alone, since another thread may be planning it.
    if is_fusable(step) or not (swaps := swaps_in(step)).found:
        return step
    return partial(_call_inside, swaps, step)


def _call_inside(swaps: Swaps, step: Any, image: Any) -> Any:
    with swaps:
        return step(image)


# By the package of a transform's class: what makes its replacement, or gives None.
_LIBRARIES: dict[str, Callable[[Any], Replacement | None]] = {
    "albumentations": albumentations.replacement,
    "dataflow": _staged,
    "open_clip": _staged,
    "timm": _staged,
    "torch": _staged,
    "torchvision": _staged,
    "transformers": hugging_face.replacement,
}


class DropIn:
    """Is called as its original is, gives what that gives, and has its attributes.

    It follows changes to the original, and passes `isinstance` for the original's class.
    """

    __slots__ = ("__wrapped__", "_rebuilds", "_replacement", "_snapshot")
    __wrapped__: Any
    _rebuilds: int
    _replacement: Replacement | None
    _snapshot: Snapshot

    def __init__(self, transform: Any) -> None:
        object.__setattr__(self, "__wrapped__", transform)
        object.__setattr__(self, "_rebuilds", -1)
        self._build()

    def _build(self) -> None:
        transform, gives_up = self.__wrapped__, self._rebuilds >= _MOST_REBUILDS
        made = None if gives_up else _LIBRARIES[package_of(transform)](transform)
        object.__setattr__(self, "_rebuilds", self._rebuilds + 1)
        object.__setattr__(self, "_replacement", made)
        object.__setattr__(self, "_snapshot", Snapshot(made.watched if made else ()))

    def _current(self) -> Replacement | None:
        if self._snapshot.is_stale():
            self._build()
        return self._replacement

    def __call__(self, *given: Any, **named: Any) -> Any:
        replacement = self._current()
        result = NotImplemented if replacement is None else replacement(*given, **named)
        return self.__wrapped__(*given, **named) if result is NotImplemented else result

    def describe(self) -> str:
        """What was recognised, and what runs as it is."""
        done = self._replacement.describe() if self._replacement else "as it is"
        return f"{type(self.__wrapped__).__name__}: {done}"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        if name in DropIn.__slots__ or name == "__deepcopy__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)
        if self._replacement is None or not self._replacement.watched:
            self._build()

    def __getitem__(self, index: Any) -> Any:
        return self.__wrapped__[index]

    def __len__(self) -> int:
        return len(self.__wrapped__)

    def __bool__(self) -> bool:
        return bool(self.__wrapped__)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == original(other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return DropIn, (self.__wrapped__,)


def original(transform: Any) -> Any:
    """The transform that a drop-in stands for. Anything else is given back."""
    return transform.__wrapped__ if type(transform) is DropIn else transform


def call_into(transform: Any, image: Any, allocate: Allocate) -> Any:
    """`transform(image)`. A drop-in's last kernel may write to memory from `allocate`."""
    if type(transform) is not DropIn or (replacement := transform._current()) is None:
        return transform(image)
    result = replacement.into(image, allocate)
    return transform.__wrapped__(image) if result is NotImplemented else result


def drop_in(transform: Any) -> DropIn | None:
    """A faster callable for a library's transform, or None if nothing in it is known."""
    transform = original(transform)
    if not callable(transform) or package_of(transform) not in _LIBRARIES:
        return None
    made = DropIn(transform)
    return None if made._replacement is None else made


def swaps_in(holder: Any) -> Swaps:
    """Drop-ins for the known transforms among an object's attributes."""
    return Swaps(holder, lambda value: value if type(value) is DropIn else drop_in(value))
