"""What commands print. Results go to standard output; progress and problems to standard error."""

from __future__ import annotations

import _thread
import json
import os
import re
import shutil
import sys
import textwrap
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import click
from tqdm import tqdm

from dataflow.config.errors import ConfigError, describe_error
from dataflow.errors import ArgumentError, ArgumentTypeError, DataflowError, PlanError, printable

BAD_DATA = 1
BAD_USAGE = 2
INTERRUPTED = 130
PIPE_CLOSED = 141
_ON_ERROR = r"loader\(on_error=.skip.\)|on_error=.skip.( to the loader)?"


def say(text: object = "", err: bool = False) -> None:
    """Print text with its control characters escaped, since it may hold any file's name."""
    stream = sys.stderr if err else sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    safe = "\n".join(map(printable, str(text).split("\n")))
    with tqdm.external_write_mode(stream):
        print(safe.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def wrap(text: str) -> str:
    """On a terminal, long lines break between words and keep their indentation."""
    if not sys.stdout.isatty():
        return text
    width, lines = shutil.get_terminal_size().columns, []
    for line in text.split("\n"):
        indent = " " * (len(line) - len(line.lstrip()) + 4)
        parts = textwrap.wrap(
            line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
        lines += parts or [""]
    return "\n".join(lines)


def say_json(result: Any) -> None:
    say(json.dumps(result, indent=2))


def table(rows: Iterable[Sequence[object]], right: Sequence[int] = ()) -> str:
    """Indented columns. Those whose indices are in `right` are aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    template = "".join(f"  {{:{'>' if n in right else '<'}{w}}}" for n, w in enumerate(widths))
    return "\n".join(template.format(*row).rstrip() for row in cells)


def pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class _Bar(tqdm):  # type: ignore[type-arg]
    def __del__(self) -> None:
        """`with` closes it. tqdm's own finalizer fails on a bar that Ctrl-C left half built."""


def progress(label: str, total: int | None, unit: str) -> tqdm[Any]:
    """A bar that is drawn on a terminal, and not into a log."""
    return _Bar(desc=label, total=total, unit=unit, leave=False, disable=None, dynamic_ncols=True)


def config_files() -> list[str]:
    """The configs that the running command has read."""
    context = click.get_current_context(silent=True)  # A loader's threads have none.
    return context.meta.setdefault("dataflow.configs", []) if context else []


def _print_problem(kind: str, message: object) -> None:
    """Print a warning or an error, with Python's arguments spelled as the command's flags."""
    text = re.sub(_ON_ERROR, "--on-error skip", str(message))
    # The flag is only for a config. A manifest's encoding is an argument of its source.
    if any(text.startswith((f"{file} ", f"{file}: ")) for file in config_files()):
        text = re.sub(r"encoding='(\w+)'", r"--encoding \1", text)
    say(f"{kind}: {text}", err=True)


def _error_message(error: Exception) -> str:
    if isinstance(error, DataflowError):
        return str(error)
    if isinstance(error, OSError) and error.filename is not None:
        return f"{printable(error.filename)}: {error.strerror}"
    return f"{describe_error(error)}\n`dataflow --debug ...` shows where it was raised."


@contextmanager
def _repeat_lost_interrupts() -> Iterator[None]:
    """Python drops a Ctrl-C that comes during a finalizer, such as a progress bar's."""

    def on_dropped(dropped: sys.UnraisableHookArgs) -> None:
        if not issubclass(dropped.exc_type, KeyboardInterrupt):
            usual(dropped)
            return
        again = threading.Timer(0.1, _thread.interrupt_main)  # At once, it would be dropped too.
        undo.callback(again.cancel)
        again.start()

    with ExitStack() as undo:
        usual, sys.unraisablehook = sys.unraisablehook, on_dropped
        undo.callback(setattr, sys, "unraisablehook", usual)
        yield


@contextmanager
def report_errors(debug: bool) -> Iterator[None]:
    """Turns warnings into lines, and errors into a message and an exit status."""

    def show(message: Warning | str, *location: Any) -> None:
        _print_problem("Warning", message)

    with warnings.catch_warnings():
        warnings.showwarning = show  # type: ignore[assignment]
        try:
            with _repeat_lost_interrupts():
                yield
        except KeyboardInterrupt:
            say("Interrupted.", err=True)
            raise click.exceptions.Exit(INTERRUPTED) from None
        except BrokenPipeError:
            # Python flushes standard output again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise click.exceptions.Exit(PIPE_CLOSED) from None
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            if debug:
                raise
            mistake = ConfigError | PlanError | ArgumentError | ArgumentTypeError | OSError
            _print_problem("Error", _error_message(error))
            status = BAD_USAGE if isinstance(error, mistake) else BAD_DATA
            raise click.exceptions.Exit(status) from None
