"""The arguments of `Dataset.loader`."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any, Literal, ParamSpec, TypeVar, cast, get_args

from dataflow.core import checks
from dataflow.core.rows import OnError
from dataflow.errors import ArgumentError, ArgumentTypeError
from dataflow.ops.arguments import at_least, checked, option, optional, validate_arguments

ExecutorName = Literal["process", "thread", "ray"]
T = TypeVar("T")
P = ParamSpec("P")

_MOST_WORKERS = 1 << 16


class _Default:
    def __init__(self, value: object) -> None:
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)


def default(value: T) -> T:
    """An option's default in a signature. `help()` prints `value`, but it means "not given", so
    that the `loader` block of a YAML config still applies."""
    return cast(T, _Default(value))


def given_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a method's arguments, as `locals()` has them, that its caller gave."""
    return {n: v for n, v in arguments.items() if n != "self" and not isinstance(v, _Default)}


def takes_options(
    owner: str, advice: str = "use one of", remedies: Mapping[str, str] = {}
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Makes a method answer an unknown option, or one that is given twice, with a remedy."""

    def decorate(method: Callable[P, T]) -> Callable[P, T]:
        @wraps(method)
        def with_remedies(*values: P.args, **named: P.kwargs) -> T:
            known = list(inspect.signature(method).parameters)[1:]
            for name in sorted(named.keys() - known):
                remedy = remedies.get(name, f"{advice} {', '.join(known)}")
                raise ArgumentTypeError(f"{owner} has no option {name!r}", remedy)
            for name in sorted(named.keys() & known[: len(values) - 1]):
                raise ArgumentTypeError(f"{owner} got {name!r} both by position and by name")
            return method(*values, **named)

        return with_remedies

    return decorate


@dataclass(frozen=True)
class Options:
    """A loader's options, checked. `Dataset.loader` explains them."""

    seed: int = checked(checks.whole_number, default=0)
    num_workers: int | Literal["auto"] = "auto"
    executor: ExecutorName = checked(option(get_args(ExecutorName)), default="process")
    optimize: bool = checked(checks.flag, default=True)
    on_error: OnError = checked(option(get_args(OnError)), default="raise")
    timeout: float | None = checked(optional(checks.positive), default=None)
    rank: int | None = None
    world_size: int | None = None
    max_errors: int | None = checked(optional(at_least(0)), default=1000)
    seek_index: bool | int = True
    cache_dir: str | os.PathLike[str] | None = None

    @classmethod
    def of(cls, defaults: Mapping[str, Any], chosen: Mapping[str, Any]) -> Options:
        """The options that were `chosen`, over a dataset's own `defaults`."""
        known = [field.name for field in fields(cls)]
        if unknown := [name for name in chosen if name not in known]:
            raise ArgumentTypeError(
                f"a loader has no option {unknown[0]!r}", f"use one of {', '.join(known)}"
            )
        return cls(**{**defaults, **chosen})

    def __post_init__(self) -> None:
        validate_arguments(self, owner="")
        if self.num_workers != "auto":
            checks.whole_number(
                'num_workers, unless it is "auto",', self.num_workers, 0, _MOST_WORKERS
            )
        if not isinstance(self.seek_index, bool):
            checks.whole_number("seek_index, as a number of bytes,", self.seek_index, 1 << 16)
        if self.timeout is not None and self.num_workers == 0:
            raise ArgumentError(
                "a timeout cannot interrupt the caller, which runs the ops at num_workers=0",
                "use at least one worker, or no timeout",
            )
        self._check_shard()

    def _check_shard(self) -> None:
        if self.rank is None and self.world_size in (None, 1):
            return
        if self.rank is None or self.world_size is None:
            raise ArgumentError("rank and world_size go together", "give both or neither")
        world_size = checks.whole_number("world_size", self.world_size, 1)
        if checks.whole_number("rank", self.rank, 0) >= world_size:
            raise ArgumentError(f"rank must be below world_size={world_size}, not {self.rank}")
