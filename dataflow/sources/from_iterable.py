"""FromIterable: rows from a generator, or anything else that can only be read from its start."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dataflow.core.spec import RowSpec
from dataflow.dataset import Dataset
from dataflow.errors import ArgumentTypeError, DataflowError
from dataflow.plan.source import Source
from dataflow.plan.stream_source import StreamArgs
from dataflow.sources.from_sequence import as_row, column_names


class FromIterable(Dataset):
    """Rows from a generator, or from anything else that can only be read from its start.

    The rows and their columns are as in `FromSequence`, but there is no `len`. The loader's own
    process reads the rows, and a resumed loader reads past the used ones without decoding them.

    Args:
        factory: A function that returns one epoch's rows. It gets the epoch's number if it has a
            parameter named `epoch`.
        workers: The most reads that may run at once, which limits the loader's pool. 0 sets
            no limit.
        columns: The names of the values in each tuple or list, in place of `image` and `label`.

    Example:
        >>> def rows(epoch):
        ...     for number in range(4):
        ...         yield {"label": 10 * epoch + number}
        >>> with df.FromIterable(rows).batch(2).loader(num_workers=0) as loader:
        ...     [batch["label"].tolist() for batch in loader]
        [[0, 1], [2, 3]]
    """

    def __init__(
        self,
        factory: Callable[..., Iterable[Any]],
        workers: int = 0,
        *,
        columns: str | Sequence[str] | None = None,
    ) -> None:
        if not callable(factory):
            raise ArgumentTypeError(
                f"FromIterable got a {type(factory).__name__}, which may be readable only once",
                "give it a function that returns the rows, as in FromIterable(lambda: rows())",
            )
        args = _IterableArgs(factory, column_names("FromIterable", columns))
        super().__init__(Source(args, workers=workers))


@dataclass(frozen=True)
class _IterableArgs(StreamArgs):
    name = "FromIterable"
    factory: Callable[..., Iterable[Any]]
    columns: tuple[str, ...] | None = None

    def infer(self) -> RowSpec:
        return RowSpec(open=True)

    def rows(self, epoch: int) -> Iterator[dict[str, Any]]:
        count = 0
        try:
            for item in self.factory(**{"epoch": epoch} if _takes_epoch(self.factory) else {}):
                yield as_row(item, self.columns)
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
