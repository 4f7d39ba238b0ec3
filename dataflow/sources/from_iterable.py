"""FromIterable: rows from a generator, or anything else that can only be read from its start."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from dataflow.core.spec import RowSpec
from dataflow.dataset import Dataset
from dataflow.errors import ArgumentTypeError, DataflowError
from dataflow.plan.source import Source
from dataflow.plan.stream_source import StreamArgs
from dataflow.sources.from_sequence import as_row


class FromIterable(Dataset):
    """`factory()` gives an epoch's rows, as `FromSequence` takes them. It gets the epoch's number
    if it has an `epoch` parameter.

    There is no `len`. The loader's own process reads the rows, and a resumed one reads past those
    that were used without decoding them.
    """

    def __init__(self, factory: Callable[..., Iterable[Any]], workers: int = 0) -> None:
        if not callable(factory):
            raise ArgumentTypeError(
                f"FromIterable got a {type(factory).__name__}, which may be readable only once",
                "give it a function that returns the rows, as in FromIterable(lambda: rows())",
            )
        super().__init__(Source(_IterableArgs(factory), workers=workers))


@dataclass(frozen=True)
class _IterableArgs(StreamArgs):
    name = "FromIterable"
    factory: Callable[..., Iterable[Any]]

    def infer(self) -> RowSpec:
        return RowSpec(open=True)

    def rows(self, epoch: int) -> Iterator[dict[str, Any]]:
        count = 0
        try:
            for item in self.factory(**{"epoch": epoch} if _takes_epoch(self.factory) else {}):
                yield as_row(item)
                count += 1
        except Exception as error:
            raise DataflowError(
                f"FromIterable failed at row {count} of epoch {epoch}: "
                f"{type(error).__name__}: {error}"
            ) from error


def _takes_epoch(factory: Callable[..., Any]) -> bool:
    try:
        return "epoch" in inspect.signature(factory).parameters
    except ValueError:  # Some built-in functions have no signature.
        return False
