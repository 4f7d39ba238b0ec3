"""What commands print. Results go to standard output; progress and complaints to standard error."""

from __future__ import annotations

import json
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
from tqdm import tqdm

from dataflow.config import ConfigError
from dataflow.errors import (
    ArgumentError,
    ArgumentTypeError,
    DataflowError,
    PlanError,
    printable,
)

BAD_DATA = 1
MISTAKE = 2
INTERRUPTED = 130


def say(text: object = "", err: bool = False) -> None:
    """Print lines in which no name can move the cursor or change a colour."""
    stream = sys.stderr if err else sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    safe = "\n".join(map(printable, str(text).split("\n")))
    with tqdm.external_write_mode(stream):
        print(safe.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def say_json(result: Any) -> None:
    say(json.dumps(result, indent=2))


def table(rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> str:
    """Indented columns; those in `right` are aligned as numbers."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        (
            c.rjust(w) if n in right else c.ljust(w)
            for n, (c, w) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    )
    return "\n".join(f"  {'  '.join(line)}".rstrip() for line in lines)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def progress(label: str, total: int | None, unit: str) -> tqdm[Any]:
    """A bar that is drawn on a terminal, and not into a log."""
    return tqdm(desc=label, total=total, unit=unit, leave=False, disable=None, dynamic_ncols=True)


@contextmanager
def plain_complaints(debug: bool) -> Iterator[None]:
    """Turns warnings into lines, and errors into a message and an exit status."""

    def show(message: Warning | str, *place: Any) -> None:
        say(f"Warning: {message}", err=True)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        try:
            yield
        except KeyboardInterrupt:
            say("Interrupted.", err=True)
            raise click.exceptions.Exit(INTERRUPTED) from None
        except (DataflowError, OSError, MemoryError) as error:
            if debug or isinstance(error, BrokenPipeError):
                raise
            mistake = ConfigError | PlanError | ArgumentError | ArgumentTypeError | OSError
            say(f"Error: {str(error) or type(error).__name__}", err=True)
            raise click.exceptions.Exit(
                MISTAKE if isinstance(error, mistake) else BAD_DATA
            ) from None
