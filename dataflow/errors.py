"""The errors and the warning that dataflow raises."""

from __future__ import annotations

from typing import Any


class DataflowError(Exception):
    """The base of dataflow's errors: a cause and, where one is known, the way out."""

    def __init__(self, reason: str, remedy: str | None = None) -> None:
        super().__init__(reason, remedy)
        self.reason = reason
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.reason}\nTo fix: {self.remedy}." if self.remedy else self.reason


class ArgumentError(DataflowError, ValueError):
    """An argument has a value that makes no sense."""


class ArgumentTypeError(DataflowError, TypeError):
    """An argument has the wrong type."""


class PlanError(DataflowError):
    """The pipeline cannot run: a wrong path, column, dtype or layout."""


class OpError(DataflowError):
    """An op or kernel cannot work on its input. Whoever runs it adds the file and the op."""


class SampleError(DataflowError):
    """One sample failed. `cause` is the exception, where it could be brought from the worker."""

    def __init__(
        self,
        reason: str,
        remedy: str | None = None,
        *,
        path: str | None = None,
        index: int = -1,
        op: str = "",
        cause: BaseException | None = None,
        traceback: str = "",
    ) -> None:
        super().__init__(reason, remedy)
        self.path = path
        self.index = index
        self.op = op
        self.cause = cause
        self.traceback = traceback

    def __str__(self) -> str:
        if not self.op:  # torch's DataLoader rebuilds a worker's error from its text alone.
            return super().__str__()
        return f"{sample_name(self.path, self.index)}: {self.op} failed: {super().__str__()}"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, self.remedy), self.__dict__


class DataflowWarning(UserWarning):
    """Something that the user should know, and that does not stop the run."""


def printable(text: object) -> str:
    """Users' text with control characters and undecodable bytes spelled out as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def sample_name(path: str | None, index: int) -> str:
    """What messages call a sample: its file, or else its index in the source."""
    return f"sample {index}" if path is None else printable(path)
