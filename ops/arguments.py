"""Arguments that ops share: their types, checks and draws. Steps and sources use the checks too."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, TypeVar, get_args

import numpy as np

from dataflow.core import checks
from dataflow.core.geometry import Fill, Size
from dataflow.core.rng import Rng
from dataflow.errors import ArgumentError, ArgumentTypeError, DataflowError, OpError

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:  # Python 3.10 lacks it, and only type checkers read it.

    def dataclass_transform(**options):
        return lambda decorator: decorator


T = TypeVar("T")
Check: TypeAlias = Callable[[str, Any], T]

# Drawn once for each sample: a number is fixed, a tuple is a uniform range, a list is a choice.
Drawn: TypeAlias = Annotated[float | tuple[float, float] | list[float], "drawn"]
SizeLike: TypeAlias = int | tuple[int, int]
Interpolation: TypeAlias = Literal["nearest", "bilinear", "bicubic", "lanczos", "area"]
WarpFilter: TypeAlias = Literal["nearest", "bilinear", "bicubic"]

# The numbers of Pillow's filters, which torchvision takes too.
PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
# Past this many pixels a side, a size is a mistake, and the kernels' indices would overflow.
LONGEST_SIDE = 1 << 24
# Of anything that an op does again and again for one sample. So many take minutes.
MOST_ROUNDS = 1_000_000
_ATTEMPTS_IN_VAIN = 20_000


class _Choices(list[float]):
    """A hashable list, so that the op which holds it stays hashable."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))


def validate_fields(op: Any, owner: str | None = None, /, **checkers: Check[Any]) -> None:
    """Check the named fields of a frozen op, and store each in the form that its check returns.

    Messages call the fields `owner`'s, which by default is the op's name. "" names no owner.
    """
    owner = op.name if owner is None else owner
    prefix = owner and owner + ("' " if owner.endswith("s") else "'s ")
    for name, check in checkers.items():
        try:
            object.__setattr__(op, name, check(prefix + name, getattr(op, name)))
        except DataflowError as error:
            error.argument = error.argument or name
            raise


def validate_arguments(holder: Any, owner: str) -> None:
    """`validate_fields`, for all the `checked` fields of any frozen dataclass."""
    checkers = {f.name: f.metadata["check"] for f in fields(holder) if "check" in f.metadata}
    validate_fields(holder, owner, **checkers)


def checked(check: Check[Any], *, default: Any = MISSING) -> Any:
    """Declare an argument of a `checked_op`, a `Node` or a `SourceArgs`, with its check."""
    return field(default=default, metadata={"check": check})


@dataclass_transform(frozen_default=True, field_specifiers=(checked,))
def checked_op(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that validates its `checked` fields, then runs `__post_init__`.

    A subclass keeps the checks, even of a field to which it gives another default.
    """
    checkers = {name: f.metadata["check"] for name, f in vars(cls).items() if isinstance(f, Field)}
    post_init = getattr(cls, "__post_init__", lambda op: None)

    def validate(op: Any) -> None:
        validate_fields(op, **checkers)
        post_init(op)

    cls.__post_init__ = validate  # type: ignore[attr-defined]
    return dataclass(frozen=True)(cls)


def optional(check: Check[T]) -> Check[T | None]:
    return lambda what, value: None if value is None else check(what, value)


def option(options: Collection[str]) -> Check[str]:
    return lambda what, value: checks.one_of(what, value, options)


def at_least(minimum: int, at_most: float = math.inf) -> Check[int]:
    return lambda what, value: checks.whole_number(what, value, minimum, at_most)


def between(low: float, high: float = math.inf) -> Check[float]:
    return lambda what, value: checks.number(what, value, low, high)


probability = between(0, 1)


def function(what: str, value: Any) -> Any:
    if not callable(value):
        raise ArgumentTypeError(f"{what} must be callable, not {value!r}")
    return value


def by_column(what: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ArgumentTypeError(f"{what} must be a dict, not {value!r}")
    checks.names(what, list(value))
    return value


def several(check: Check[T], *counts: int) -> Check[tuple[T, ...]]:
    """A check of a list, tuple or array: of one of `counts` items, or of any number but none."""

    def each(what: str, value: Any) -> tuple[T, ...]:
        items = value.tolist() if hasattr(value, "tolist") else value
        if not isinstance(items, list | tuple):
            raise ArgumentTypeError(f"{what} must be a list or a tuple, not {value!r}")
        if not items or (counts and len(items) not in counts):
            wanted = " or ".join(map(str, counts)) or "one or more"
            raise ArgumentError(f"{what} must have {wanted} values, not {value!r}")
        return tuple(check(what, item) for item in items)

    return each


def one_or_several(check: Check[T], *counts: int) -> Check[T | tuple[T, ...]]:
    def either(what: str, value: Any) -> T | tuple[T, ...]:
        many = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
        return several(check, *counts)(what, value) if many else check(what, value)

    return either


def interval(check: Check[T]) -> Check[tuple[T, T]]:
    """A check of a pair (low, high)."""

    def pair(what: str, value: Any) -> tuple[T, T]:
        low, high = several(check, 2)(what, value)
        if np.greater(low, high):  # type: ignore[call-overload]
            raise ArgumentError(f"{what} must be (low, high), with low <= high, not {value!r}")
        return low, high

    return pair


factors = interval(checks.positive)  # The range of a scale or of an aspect ratio.


side = at_least(1, at_most=LONGEST_SIDE)
class_count = at_least(1, at_most=1 << 31)


def size(what: str, value: Any) -> tuple[int, int]:
    """(height, width). One number means a square."""
    sides = one_or_several(side, 1, 2)(what, value)
    return (sides, sides) if isinstance(sides, int) else (sides[0], sides[-1])


def as_size(sides: SizeLike) -> Size:
    return Size(sides, sides) if isinstance(sides, int) else Size(*sides)


def dtype(*names: str) -> Check[str]:
    """A check of a name, or of a type of NumPy's or torch's."""

    def check(what: str, value: Any) -> str:
        known = isinstance(value, type | np.dtype)
        name = np.dtype(value).name if known else str(value).removeprefix("torch.")
        return checks.one_of(what, name if known or name in names else value, names)

    return check


def fill(what: str, value: Any) -> Fill:
    return one_or_several(checks.number)(what, value)


def interpolation(options: Collection[str] = get_args(Interpolation)) -> Check[str]:
    """A check of a name, or of one of torchvision's `InterpolationMode` or Pillow's filters."""

    def check(what: str, value: Any) -> str:
        name = getattr(value, "value", value)
        if type(name) is int:
            name = PILLOW_FILTERS.get(name, name)
        return checks.one_of(what, "nearest" if name == "nearest-exact" else name, options)

    return check


warp_filter = interpolation(get_args(WarpFilter))


def drawn(check: Check[float] = checks.number) -> Check[Drawn]:
    def any_form(what: str, value: Any) -> Drawn:
        if isinstance(value, tuple):
            return interval(check)(what, value)
        if isinstance(value, list):
            return _Choices(several(check)(what, value))
        return check(what, value)

    return any_form


def attempts(what: str, count: int) -> Iterable[int]:
    """`range(count)`. A count above `MOST_ROUNDS` means "until one fits", so it must not spin."""
    return range(count) if count <= MOST_ROUNDS else _until_in_vain(what, count)


def _until_in_vain(what: str, count: int) -> Iterator[int]:
    yield from range(_ATTEMPTS_IN_VAIN)
    raise OpError(
        f"none of {_ATTEMPTS_IN_VAIN:,} windows fits this image, and {what} is {count:,}",
        f"give {what} as at most {MOST_ROUNDS:,}, so that the op can give up",
    )


def varies(*arguments: Drawn | None) -> bool:
    return any(isinstance(argument, list | tuple) for argument in arguments)


def draw_from(argument: Drawn, rng: Rng) -> float:
    if isinstance(argument, tuple):
        return rng.uniform(*argument)
    return argument[rng.integers(len(argument))] if isinstance(argument, list) else argument


class HashableDict(dict[Any, Any]):
    """A dict as an argument, so that the op which holds it stays hashable."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))
