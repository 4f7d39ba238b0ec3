"""Checks the arguments that `Loader` and `TorchDataset` have in common."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from dataflow.dataset import Dataset, loader_options
from dataflow.errors import ArgumentTypeError
from dataflow.runtime.options import Options


def read_options(owner: str, arguments: Mapping[str, Any], **fixed: Any) -> Options:
    """The loader's options among a constructor's arguments, over its dataset's defaults."""
    if not isinstance(dataset := arguments["dataset"], Dataset):
        raise ArgumentTypeError(
            f"{owner} takes a dataflow dataset, not {type(dataset).__name__}",
            "use dataflow.ImageFolder, or wrap a torch dataset in dataflow.FromSequence",
        )
    names = arguments.keys() & {option.name for option in fields(Options)}
    return loader_options(dataset, **{name: arguments[name] for name in names}, **fixed)


def arguments_of_version_1(kind: type, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The constructor's arguments, from the attributes that the first pickles held."""
    selection, finisher = attributes["_selection"], attributes.get("_finish")
    found = vars(attributes["_options"]) | {
        "dataset": attributes["_dataset"] if finisher is None else Dataset(attributes["_written"]),
        "columns": selection._names[0] if selection._single else selection._names,
        "device": attributes.get("_device"),
        "dtype": finisher and finisher._dtype,
        "channels_last": finisher and finisher._channels_last,
    }
    return {name: found[name] for name in inspect.signature(kind).parameters if name in found}
