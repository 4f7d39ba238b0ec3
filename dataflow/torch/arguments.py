"""Checks the arguments that `Loader` and `TorchDataset` have in common."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import wraps
from typing import Any, ParamSpec

from dataflow.dataset import Dataset, loader_options
from dataflow.errors import ArgumentTypeError
from dataflow.runtime.options import Options

P = ParamSpec("P")


def refuse_unknown(
    advice: str, remedies: Mapping[str, str]
) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Makes a constructor answer an unknown keyword with its remedy, or else with `advice`
    followed by the keywords that it does take."""

    def decorate(init: Callable[P, None]) -> Callable[P, None]:
        known = list(inspect.signature(init).parameters)[1:]

        @wraps(init)
        def checked(*values: P.args, **named: P.kwargs) -> None:
            for name in sorted(named.keys() - known):
                raise ArgumentTypeError(
                    f"{type(values[0]).__name__} has no option {name!r}",
                    remedies.get(name, f"{advice} {', '.join(known)}"),
                )
            init(*values, **named)

        return checked

    return decorate


def read_options(arguments: Mapping[str, Any], **fixed: Any) -> Options:
    """The loader's options among a constructor's `locals()`, over its dataset's defaults."""
    if not isinstance(dataset := arguments["dataset"], Dataset):
        raise ArgumentTypeError(
            f"{type(arguments['self']).__name__} takes a dataflow dataset, "
            f"not {type(dataset).__name__}",
            "use dataflow.ImageFolder, or wrap a torch dataset in dataflow.FromSequence",
        )
    names = arguments.keys() & {option.name for option in fields(Options)}
    return loader_options(dataset, **{name: arguments[name] for name in names}, **fixed)
